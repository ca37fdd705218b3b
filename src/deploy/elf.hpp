#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace hexlm::deploy {

/// What a program or a library runs on.
enum class Platform { Android, Linux, Dsp, Other };

/// "Android on AArch64" and so on.
std::string_view name_of(Platform platform);

struct Elf {
  Platform platform = Platform::Other;
  std::vector<std::string> needed;  // these two only for AArch64
  uint64_t alignment = 0;           // the least of its segments
};

Elf read_elf(const Bytes& file);

}  // namespace hexlm::deploy
