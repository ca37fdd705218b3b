#pragma once

#include <cstdint>
#include <vector>

namespace hexlm {

using Token = int32_t;
using Tokens = std::vector<Token>;

}  // namespace hexlm
