#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.hpp"

namespace hexlm {

/// Where the longest end of `text` begins that more text could turn into `stop`.
size_t unfinished_match(std::string_view text, std::string_view stop);

/// A text that continues a raw prompt keeps the leading space that SentencePiece drops from a fresh one.
enum class TextStart { Fresh, Continuation };

/// Turns tokens into text as they come. Every piece is valid UTF-8, special tokens give no text, and the pieces
/// add up to `Tokenizer::decode`, cut before the first stop string.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer, std::vector<std::string> stop_strings = {},
                      TextStart start = TextStart::Fresh);

  /// The text that is now certain. Part of a character, or what may begin a stop string, is held back.
  std::string push(Token token, bool may_stop = true);

  /// What was still held back.
  std::string finish();

  /// Whether a stop string was met. No text follows one.
  bool stopped() const { return stopped_; }

 private:
  std::string release(bool at_end, bool may_stop);

  Tokenizer tokenizer_;
  std::vector<std::string> stop_strings_;
  std::string bytes_;  // the start of a character
  std::string held_;   // the start of a stop string
  bool drop_space_;
  bool stopped_ = false;
};

}  // namespace hexlm
