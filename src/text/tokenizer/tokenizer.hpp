#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/token.hpp"

namespace hexlm {

class TracedText;
struct TokenizerFile;

/// About four million tokens.
inline constexpr size_t kMaxPromptBytes = 16'000'000;

struct EncodeOptions {
  bool parse_special = true;                // else the text of a special token is encoded as any other text
  bool add_special = true;                  // what the post-processor puts around a text, such as BOS
  std::span<const Token> user_tokens;       // special tokens that count even where a message wrote them
  std::set<Token>* left_as_text = nullptr;  // gets the other special tokens that messages wrote
};

/// A BPE tokenizer, as tokenizer.json describes it. Immutable, so threads may share one. Cheap to copy.
class Tokenizer {
 public:
  static Tokenizer load(const fs::path& tokenizer_json);

  /// Errors begin with `source`.
  static Tokenizer parse(std::string_view json, std::string_view source);

  explicit Tokenizer(TokenizerFile file);

  /// Throws if the text is not UTF-8, or is longer than kMaxPromptBytes.
  Tokens encode(std::string_view text, EncodeOptions options = {}) const;

  /// The same, but a special token counts only if the template wrote its first and its last character.
  Tokens encode(const TracedText& text, EncodeOptions options = {}) const;

  /// Always UTF-8: bytes that are not become U+FFFD.
  std::string decode(std::span<const Token> tokens, bool keep_special = false) const;

  /// The bytes that a token stands for, which may be part of a character. Empty for an id past the vocabulary.
  std::string_view bytes_of(Token token) const;

  bool is_special(Token token) const;

  /// Whether decoding leaves it out: a special token, unless it is one of those of `showing`.
  bool is_hidden(Token token) const;
  Tokenizer showing(Tokens special) const;

  /// The token that tokenizer.json lists under this name, such as "<|im_end|>" or "Ġthe".
  std::optional<Token> find(std::string_view name) const;

  /// One more than the largest id.
  int size() const;

  /// Whether decoding drops a space at the start of a text, where SentencePiece's encoding puts one.
  bool drops_leading_space() const;

  /// An equivalent tokenizer.json, minified.
  std::string to_json() const;

 private:
  struct Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
  std::shared_ptr<const Tokens> shown_;  // null for none
};

}  // namespace hexlm
