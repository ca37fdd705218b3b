#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/json_view.hpp"
#include "text/tokenizer/tokenizer_file.hpp"
#include "text/traced_text.hpp"

// The stages of tokenizer.json around its model, in the order in which a text passes them.
namespace hexlm {

/// Rewrites a text before it is cut into words: Unicode's normal forms, Prepend and Replace.
class Normalizer {
 public:
  explicit Normalizer(const JsonView& setting);

  TracedText operator()(TracedText text) const;

 private:
  std::vector<std::function<TracedText(const TracedText&)>> steps_;
};

/// Cuts a text into the words that BPE takes one at a time: ByteLevel, Split, Digits and Metaspace.
class PreTokenizer {
 public:
  struct Piece {
    std::string_view text;
    bool starts_prompt;
  };

  /// Hands a piece to the following steps.
  class Next;
  using Step = std::function<void(Piece, const Next&)>;
  using WordSink = std::function<void(std::string_view)>;

  explicit PreTokenizer(const JsonView& setting);

  /// Calls `sink` with each word, in order. None is empty.
  void split(Piece piece, const WordSink& sink) const;

 private:
  std::vector<Step> steps_;
};

/// Where a Metaspace step puts its mark in front of a piece.
enum class PrependScheme { Always, First, Never };

PrependScheme prepend_scheme_of(const JsonView& metaspace);

/// The character that a Metaspace step writes for a space.
std::string space_mark_of(const JsonView& metaspace);

/// The tokens that a post-processor puts around a text.
struct Frame {
  Tokens before;
  Tokens after;

  static Frame read(const JsonView& post_processor, int vocabulary_size);
};

/// The decoder of a tokenizer.json, worked out for every token in advance, so that decoding is concatenation.
struct Decoder {
  StringTable bytes;  // by token
  bool drops_leading_space = false;

  explicit Decoder(const TokenizerFile& file);
};

}  // namespace hexlm
