#pragma once

#include "verify/report/report.hpp"

namespace hexlm {

/// What a build takes of each thing that the NPU limits.
std::vector<Size> sizes_of(const Lowered& lowered, const Plan& plan, const std::vector<BinaryRecord>& binaries);

}  // namespace hexlm
