#include "engine/speculation/lookup.hpp"

#include <algorithm>

namespace hexlm {

std::span<const Token> guess_continuation(std::span<const Token> text) {
  constexpr size_t kIdleMatch = 2;      // so short a match is wrong too often to pay for its row
  constexpr size_t kLongestMatch = 24;  // one that is longer is no better
  size_t longest = kIdleMatch;
  size_t best_end = 0;
  for (size_t end = 1; end < text.size(); ++end) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) && text[end - 1 - length] == text[text.size() - 1 - length]) ++length;
    // Of equals the latest wins, unless too few tokens follow it.
    if (length > longest || (length == longest && end + kMostGuesses <= text.size())) {
      longest = length;
      best_end = end;
    }
  }
  return text.subspan(best_end, std::min({longest - kIdleMatch, size_t{kMostGuesses}, text.size() - best_end}));
}

}  // namespace hexlm
