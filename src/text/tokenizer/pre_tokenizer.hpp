#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/json_view.hpp"

namespace hexlm {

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

}  // namespace hexlm
