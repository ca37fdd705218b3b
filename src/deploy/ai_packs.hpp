#pragma once

#include "package/package.hpp"

// A package as Google Play's AI packs: Gradle modules that Play delivers on demand, and by SoC.
namespace hexlm::deploy {

inline constexpr int64_t kMostPackBytes = 1'500'000'000;

struct PackOptions {
  std::string name;  // with which each pack's begins
  int64_t pack_bytes = kMostPackBytes;
  bool is_dry_run = false;
};

struct Pack {
  std::string name;
  std::string part;
  uint64_t bytes = 0;
  std::vector<std::string> files;
};

inline constexpr const char* kTargetingFile = "device_targeting_config.xml";

/// A folder for each pack, and kTargetingFile. The destination must be absent, empty, or what an earlier call wrote, of
/// which only the assets are replaced. What Play would refuse is refused before anything is written.
std::vector<Pack> write_ai_packs(const Package& package, const fs::path& destination, const PackOptions& options,
                                 Reporter& reporter);

}  // namespace hexlm::deploy
