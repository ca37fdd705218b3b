#include "text/tokenizer/bpe.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace hexlm {

Bpe::Bpe(const TokenizerFile& file)
    : file_(file),
      ranks_(std::bit_ceil(file.merges.size() * 3 / 2 + 1)),
      fuse_unknown_(file["model"]["fuse_unk"].flag_or(false)),
      ignore_merges_(file["model"]["ignore_merges"].flag_or(false)) {
  const JsonView model = file["model"];
  if (model["dropout"].number_or(0) != 0) throw model["dropout"].error("dropout is not supported");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].text_or("").empty()) throw model[affix].error("affixes are not supported");
  }
  if (const JsonView name = model["unk_token"]) {
    unknown_ = file.vocabulary.find(name.text());
    if (!unknown_ && !name.text().empty()) throw name.error("model.vocab lacks that token");
  }

  for (char32_t code = 0; code < letters_.size(); ++code) {
    std::string name;
    utf8::append(name, code);
    letters_[code] = file.vocabulary.find(name).value_or(kNone);
  }
  fallback_bytes_.fill(kNone);
  if (model["byte_fallback"].flag_or(false)) {
    for (int byte = 0; byte < 256; ++byte) {
      fallback_bytes_[byte] = file.vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(kNone);
    }
  }
  for (int rank = 0; const Merge& merge : file.merges) {
    ranks_[slot_of(merge.left, merge.right)] = {merge.left, merge.right, rank++};
  }
}

void Bpe::encode(std::string_view word, Workspace& workspace, Tokens& out) const {
  if (ignore_merges_) {
    if (const auto whole = file_.vocabulary.find(word)) return out.push_back(*whole);
  }
  spell(word, workspace);
  merge(workspace);
  for (const Workspace::Symbol& symbol : workspace.symbols_) {
    if (symbol.token != kNone) out.push_back(symbol.token);
  }
}

size_t Bpe::slot_of(Token left, Token right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const size_t mask = ranks_.size() - 1;
  size_t slot = (static_cast<uint64_t>(left) * kMaxTokens + right) * kGoldenRatio >> 40 & mask;
  while (ranks_[slot].rank != kNone && (ranks_[slot].left != left || ranks_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Bpe::spell(std::string_view word, Workspace& workspace) const {
  auto& symbols = workspace.symbols_;
  symbols.clear();
  const auto add = [&](Token token) {
    const auto index = static_cast<int>(symbols.size());
    symbols.push_back({token, index - 1, index + 1});
  };
  const auto fallback = [&](char byte) { return fallback_bytes_[static_cast<unsigned char>(byte)]; };

  bool after_unknown = false;
  for (size_t begin = 0, end = 0; end < word.size(); begin = end) {
    const char32_t code = utf8::next(word, end);
    const std::string_view letter = word.substr(begin, end - begin);
    const Token token = code < letters_.size() ? letters_[code] : file_.vocabulary.find(letter).value_or(kNone);
    const bool unknown =
        token == kNone && std::any_of(letter.begin(), letter.end(), [&](char byte) { return fallback(byte) == kNone; });
    if (token != kNone) {
      add(token);
    } else if (!unknown) {
      for (const char byte : letter) add(fallback(byte));
    } else if (unknown_ && !(fuse_unknown_ && after_unknown)) {
      add(*unknown_);
    }
    after_unknown = unknown;
  }
  if (!symbols.empty()) symbols.back().next = kNone;
}

void Bpe::merge(Workspace& workspace) const {
  auto& symbols = workspace.symbols_;
  auto& candidates = workspace.candidates_;
  const auto consider = [&](int left) {
    if (left == kNone || symbols[left].next == kNone) return;
    const int rank = ranks_[slot_of(symbols[left].token, symbols[symbols[left].next].token)].rank;
    if (rank == kNone) return;
    candidates.push_back(static_cast<uint64_t>(rank) << 32 | left);
    std::push_heap(candidates.begin(), candidates.end(), std::greater());
  };

  for (int index = 0; index < std::ssize(symbols); ++index) consider(index);
  while (!candidates.empty()) {
    std::pop_heap(candidates.begin(), candidates.end(), std::greater());
    const Merge& merge = file_.merges[candidates.back() >> 32];
    const auto index = static_cast<int>(candidates.back() & UINT32_MAX);
    candidates.pop_back();

    // A candidate stays in the heap when another merge takes one of its halves.
    Workspace::Symbol& left = symbols[index];
    if (left.token != merge.left || left.next == kNone || symbols[left.next].token != merge.right) continue;
    Workspace::Symbol& right = symbols[left.next];
    left.token = merge.joined;
    left.next = right.next;
    right.token = kNone;
    if (left.next != kNone) symbols[left.next].previous = index;
    consider(left.previous);
    consider(index);
  }
}

}  // namespace hexlm
