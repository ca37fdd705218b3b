#include "base/system.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>

namespace hexlm {

std::optional<uint64_t> memory_limit() {
  rlim_t least = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit = {}; ::getrlimit(resource, &limit) == 0) least = std::min(least, limit.rlim_cur);
  }
  return least == RLIM_INFINITY ? std::nullopt : std::optional<uint64_t>(least);
}

namespace {

uint64_t memory_named(std::string_view label, const fs::path& root) {
  uint64_t kibibytes = 0;
  std::ifstream figures(root / "proc/meminfo");
  for (std::string word; figures >> word;) {
    if (word == label) figures >> kibibytes;
  }
  uint64_t limit = 0;
  const bool is_limited = static_cast<bool>(std::ifstream(root / "sys/fs/cgroup/memory.max") >> limit);
  return is_limited ? std::min(limit, 1024 * kibibytes) : 1024 * kibibytes;
}

}  // namespace

uint64_t available_memory(const fs::path& root) { return memory_named("MemAvailable:", root); }
uint64_t installed_memory(const fs::path& root) { return memory_named("MemTotal:", root); }

}  // namespace hexlm
