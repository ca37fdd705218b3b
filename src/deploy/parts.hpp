#pragma once

#include "package/package.hpp"

namespace hexlm::deploy {

/// The package's own, without the files that only a PC has a use for.
Manifest deployed_manifest(const Package& package);

/// By part.
std::map<std::string, uint64_t> part_sizes(const Package& package);

/// A folder for each part. The destination must be absent, empty, or what an earlier call wrote, of which only the
/// listed files are replaced.
void write_parts(const Package& package, const fs::path& destination, Reporter& reporter);

}  // namespace hexlm::deploy
