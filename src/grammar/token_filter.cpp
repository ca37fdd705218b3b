#include "grammar/token_filter.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/error.hpp"

namespace hexlm {
namespace {

bool gives_text(const Tokenizer& tokenizer, Token token) {
  if (token >= tokenizer.size() || tokenizer.is_hidden(token)) return false;
  const size_t size = tokenizer.bytes_of(token).size();
  return size > 0 && size <= UINT16_MAX;
}

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer) {
  std::vector<std::pair<std::string_view, Token>> tokens;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (gives_text(tokenizer, token)) tokens.emplace_back(tokenizer.bytes_of(token), token);
    if (tokenizer.is_hidden(token)) hidden.push_back(token);
  }
  std::ranges::sort(tokens);
  std::vector<int> path;
  const auto close_down_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].end = static_cast<int32_t>(nodes.size());
  };
  std::string_view last;
  for (const auto& [bytes, token] : tokens) {
    // A second token of the same bytes gets a node of its own.
    close_down_to(std::min<size_t>(std::ranges::mismatch(bytes, last).in1 - bytes.begin(), bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes.push_back({.depth = static_cast<uint16_t>(path.size()), .byte = static_cast<uint8_t>(bytes[path.size()])});
      path.push_back(static_cast<int>(nodes.size()) - 1);
    }
    nodes.back().token = token;
    longest = std::max(longest, bytes.size());
    last = bytes;
  }
  close_down_to(0);
}

TokenFilter::TokenFilter(Grammar grammar, RuleId root, const TokenTrie& trie, Tokenizer tokenizer, Tokens stop_tokens,
                         bool keep_special)
    : grammar_(std::move(grammar)),
      automaton_(grammar_, root),
      state_(automaton_.start()),
      trie_(trie),
      tokenizer_(std::move(tokenizer)),
      stop_tokens_(std::move(stop_tokens)),
      keep_special_(keep_special) {}

Automaton::State TokenFilter::state_after(Token token) {
  constexpr uint8_t kNeverInJson = 0xFF;
  if (gives_text(tokenizer_, token)) return automaton_.next(state_, tokenizer_.bytes_of(token));
  const bool is_in_free_text = automaton_.next(state_, kNeverInJson) != Automaton::kDead;
  if (token >= tokenizer_.size() || !tokenizer_.is_hidden(token) || !is_in_free_text) return Automaton::kDead;
  return keep_special_ ? automaton_.next(state_, tokenizer_.bytes_of(token)) : state_;
}

const std::vector<uint8_t>& TokenFilter::allowed(size_t vocabulary) {
  constexpr size_t kMostKept = 64;
  if (const auto known = allowed_.find(state_); known != allowed_.end()) return known->second;
  if (allowed_.size() == kMostKept) allowed_.clear();

  std::vector<uint8_t> flags(vocabulary + 1);  // the last takes what is no token of the model
  std::vector<Automaton::State> states(trie_.longest + 1, state_);
  for (size_t at = 0; at < trie_.nodes.size();) {
    const TokenTrie::Node& node = trie_.nodes[at];
    if ((states[node.depth + 1] = automaton_.next(states[node.depth], node.byte)) == Automaton::kDead) {
      at = node.end;
    } else {
      flags[std::min<size_t>(node.token, vocabulary)] = 1;
      ++at;
    }
  }
  for (const Tokens* textless : {&trie_.hidden, &std::as_const(stop_tokens_)}) {
    for (const Token token : *textless) flags[std::min<size_t>(token, vocabulary)] = allows(token) ? 1 : 0;
  }
  flags.pop_back();
  if (std::ranges::find(flags, 1) == flags.end())
    throw Error("the model has no token that goes on as the schema demands");
  return allowed_[state_] = std::move(flags);
}

std::span<const float> TokenFilter::mask(std::span<const float> logits) {
  const uint8_t* flags = allowed(logits.size()).data();
  masked_.resize(logits.size());
  std::ranges::transform(logits, std::span(flags, logits.size()), masked_.begin(),
                         [](float logit, uint8_t flag) { return flag != 0 ? logit : -INFINITY; });
  return masked_;
}

bool TokenFilter::allows(Token token) {
  if (std::ranges::count(stop_tokens_, token) > 0) return automaton_.may_end(state_);
  return state_after(token) != Automaton::kDead;
}

std::span<const float> TokenFilter::mask(std::span<const float> logits, std::span<const Token> shortlist, int enough) {
  if (std::ranges::count_if(shortlist, std::bind_front(&TokenFilter::allows, this)) < enough) return mask(logits);
  masked_.assign(logits.size(), -INFINITY);
  for (const Token token : shortlist) masked_[token] = allows(token) ? logits[token] : -INFINITY;
  return masked_;
}

}  // namespace hexlm
