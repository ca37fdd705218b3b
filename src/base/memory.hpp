#pragma once

#include <cstdint>
#include <optional>

#include "base/files.hpp"

namespace hexlm {

/// What `ulimit` allows this process and its children in address space or data, if it sets a limit.
std::optional<uint64_t> memory_limit();

/// The bytes that new processes can take without swapping, within a container's limit. 0 if the kernel does not say.
uint64_t available_memory(const fs::path& root = "/");

}  // namespace hexlm
