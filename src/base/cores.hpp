#pragma once

#include <span>
#include <vector>

#include "base/files.hpp"

namespace hexlm {

/// The numbers of the cores that this thread may run on.
std::vector<int> allowed_cores();

/// Those without a phone's little cores, which would hold up the end of every loop: the ones that the kernel rates at
/// under half of the best. Where it rates none, all.
std::vector<int> fast_cores(std::span<const int> cores, const fs::path& ratings = "/sys/devices/system/cpu");

/// Keeps the calling thread on these, if the system lets it.
void stay_on(std::span<const int> cores);

}  // namespace hexlm
