#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/tokenizer.hpp"
#include "text/tokenizer/tokenizer_file.hpp"
#include "text/traced_text.hpp"

namespace hexlm {

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class TokenFinder {
 public:
  struct Entry {
    std::string text;
    const AddedToken* token;
  };

  struct Found {
    TextRange range;  // with the white space that the token swallows
    Token token;
  };

  explicit TokenFinder(std::vector<Entry> entries);

  /// Passes over a special token unless the options let it count, as where the template wrote both its ends. A
  /// message may supply the middle, as in '<|' + role + '|>'.
  std::vector<Found> find_all(const TracedText& text, const EncodeOptions& options) const;

 private:
  const Entry* longest_at_start(std::string_view text) const;

  std::vector<Entry> entries_;  // sorted by text
  std::bitset<256> first_bytes_;
};

}  // namespace hexlm
