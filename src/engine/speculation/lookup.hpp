#pragma once

#include <span>

#include "base/token.hpp"

namespace hexlm {

/// With the token before them they are 8 rows, which cost a CPU about twice what one does.
inline constexpr int kMostGuesses = 7;

/// How the text may go on: what followed when its last tokens stood there before. The longer that match, the more
/// tokens are guessed. So a wrong guess is followed by none, and right ones by more.
std::span<const Token> guess_continuation(std::span<const Token> text);

}  // namespace hexlm
