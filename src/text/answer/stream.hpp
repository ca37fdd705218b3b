#pragma once

#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.hpp"

namespace hexlm {

/// Where the longest end of `text` begins that more text could turn into `stop`.
size_t unfinished_match(std::string_view text, std::string_view stop);

/// A text that continues a raw prompt keeps the leading space that SentencePiece drops from a fresh one.
enum class TextStart { Fresh, Continuation };

/// Turns tokens into text as they come. Every piece is valid UTF-8, and the pieces add up to `Tokenizer::decode`.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer, TextStart start = TextStart::Fresh, bool keep_special = false);

  /// The text that is now certain. Part of a character is held back.
  std::string push(Token token);

  /// What was still held back.
  std::string finish() { return release(/*at_end=*/true); }

 private:
  std::string release(bool at_end);

  Tokenizer tokenizer_;
  std::string bytes_;  // the start of a character
  bool drop_space_;
  bool keep_special_;
};

/// Cuts a text before its first stop string, as it comes.
class StopCutter {
 public:
  /// Throws if one is not UTF-8.
  explicit StopCutter(std::vector<std::string> stop_strings);

  /// The text that is now certain. What may begin a stop string is held back, and no text follows one.
  std::string push(std::string_view piece);

  /// What was still held back.
  std::string flush() { return std::exchange(held_, {}); }

  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stop_strings_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace hexlm
