#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace hexlm {

using Token = int32_t;
using Tokens = std::vector<Token>;

/// Where a row stands in time, height and width. Text has the same number on each axis.
using Position = std::array<int32_t, 3>;

}  // namespace hexlm
