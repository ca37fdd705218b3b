#include "text/tokenizer/tokenizer.hpp"

#include <algorithm>
#include "base/strings.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/stages.hpp"
#include "text/tokenizer/token_finder.hpp"

namespace hexlm {
namespace {

/// Finds the added tokens that are matched after `normalizer`, or with null those that are matched before it.
TokenFinder make_finder(const TokenizerFile& file, const Normalizer* normalizer) {
  std::vector<TokenFinder::Entry> entries;
  for (const AddedToken& token : file.added_tokens) {
    if (token.normalized != (normalizer != nullptr)) continue;
    entries.push_back(
        {normalizer ? std::string((*normalizer)(TracedText(token.content)).view()) : token.content, &token});
  }
  return TokenFinder(std::move(entries));
}

/// Appends the tokens that were found to `out`, and lets `encode_gap(begin, end)` append those of the text between.
template <class EncodeGap>
void encode_around(const std::vector<TokenFinder::Found>& found, size_t size, Tokens& out,
                   const EncodeGap& encode_gap) {
  size_t done = 0;
  for (const auto& [range, token] : found) {
    if (range.begin > done) encode_gap(done, range.begin);
    out.push_back(token);
    done = range.end;
  }
  if (size > done) encode_gap(done, size);
}

void check_prompt_size(size_t size) {
  if (size > kMaxPromptBytes) {
    throw Error("the text has {} bytes; the limit is {}", size, format_bytes(kMaxPromptBytes));
  }
}

}  // namespace

struct Tokenizer::Pipeline {
  TokenizerFile file;
  Normalizer normalizer{file["normalizer"]};
  TokenFinder raw_tokens = make_finder(file, nullptr);
  TokenFinder normalized_tokens = make_finder(file, &normalizer);
  PreTokenizer pre_tokenizer{file["pre_tokenizer"]};
  Bpe bpe{file};
  Frame frame = Frame::read(file["post_processor"], file.size());
  Decoder decoder{file};
  std::vector<bool> special;

  explicit Pipeline(TokenizerFile contents) : file(std::move(contents)), special(file.size()) {
    for (const AddedToken& token : file.added_tokens) special[token.id] = token.special;
  }

  void encode(const TracedText& text, const EncodeOptions& options, Tokens& out) const {
    Bpe::Workspace workspace;
    const PreTokenizer::WordSink encode_word = [&](std::string_view word) { bpe.encode(word, workspace, out); };
    encode_around(raw_tokens.find_all(text, options), text.size(), out, [&](size_t from, size_t to) {
      const TracedText normal = normalizer(text.slice(from, to));
      encode_around(normalized_tokens.find_all(normal, options), normal.size(), out, [&](size_t begin, size_t end) {
        pre_tokenizer.split({normal.view().substr(begin, end - begin), from == 0 && begin == 0}, encode_word);
      });
    });
  }
};

Tokenizer Tokenizer::load(const fs::path& tokenizer_json) { return Tokenizer(TokenizerFile::read(tokenizer_json)); }

Tokenizer Tokenizer::parse(std::string_view json, std::string_view source) {
  return Tokenizer(TokenizerFile::parse(json, source));
}

Tokenizer::Tokenizer(TokenizerFile file) : pipeline_(std::make_shared<Pipeline>(std::move(file))) {}

Tokens Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  check_prompt_size(text.size());
  return encode(TracedText(text), options);
}

Tokens Tokenizer::encode(const TracedText& text, EncodeOptions options) const {
  check_prompt_size(text.size());
  utf8::check(text.view(), "the text");
  const Frame frame = options.add_special ? pipeline_->frame : Frame();
  Tokens tokens = frame.before;
  pipeline_->encode(text, options, tokens);
  tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool keep_special) const {
  std::string bytes;
  for (const Token token : tokens) {
    if (keep_special || !is_hidden(token)) bytes += bytes_of(token);
  }
  std::string text;
  utf8::append_repaired(text, std::string_view(bytes).substr(drops_leading_space() && bytes.starts_with(' ') ? 1 : 0));
  return text;
}

std::string_view Tokenizer::bytes_of(Token token) const { return pipeline_->decoder.bytes[token]; }

bool Tokenizer::is_special(Token token) const { return token >= 0 && token < size() && pipeline_->special[token]; }

bool Tokenizer::is_hidden(Token token) const {
  return is_special(token) && (shown_ == nullptr || std::ranges::count(*shown_, token) == 0);
}

Tokenizer Tokenizer::showing(Tokens special) const {
  Tokenizer same = *this;
  same.shown_ = std::make_shared<const Tokens>(std::move(special));
  return same;
}

std::optional<Token> Tokenizer::find(std::string_view name) const {
  for (const AddedToken& token : pipeline_->file.added_tokens) {
    if (token.content == name) return token.id;
  }
  return pipeline_->file.vocabulary.find(name);
}

int Tokenizer::size() const { return static_cast<int>(pipeline_->special.size()); }

bool Tokenizer::drops_leading_space() const { return pipeline_->decoder.drops_leading_space; }

std::string Tokenizer::to_json() const { return pipeline_->file.format(); }

}  // namespace hexlm
