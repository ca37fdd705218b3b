#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/files.hpp"

// The cores and the memory that this process may use.
namespace hexlm {

/// The numbers of the cores that this thread may run on.
std::vector<int> allowed_cores();

/// Those without a phone's little cores, which would hold up the end of every loop: the ones that the kernel rates at
/// under half of the best. Where it rates none, all.
std::vector<int> fast_cores(std::span<const int> cores, const fs::path& ratings = "/sys/devices/system/cpu");

/// Keeps the calling thread on these, if the system lets it.
void stay_on(std::span<const int> cores);

/// What `ulimit` allows this process and its children in address space or data, if it sets a limit.
std::optional<uint64_t> memory_limit();

/// The bytes that new processes can take without swapping, within a container's limit. 0 if the kernel does not say.
uint64_t available_memory(const fs::path& root = "/");

/// Likewise all that there is, which does not change from one run to the next.
uint64_t installed_memory(const fs::path& root = "/");

}  // namespace hexlm
