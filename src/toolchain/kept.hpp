#pragma once

#include "package/package.hpp"
#include "package/writer.hpp"

// What a refused compile leaves beside its package: the report, and the quantization for the next try.
namespace hexlm {

/// "PKG.<SoC>.failed".
fs::path failure_folder(const fs::path& package, std::string_view soc);

/// An ordinary package without builds, inside that folder.
fs::path kept_quantization(const fs::path& package, std::string_view soc);

/// Copies the writer's files there, but for those of builds.
void keep_quantization(const PackageWriter& writer, std::string_view soc, const Provenance& provenance,
                       const std::string& fingerprint, Reporter& reporter);

/// One that is whole and has this fingerprint, whichever SoC it was refused for.
std::optional<Package> find_kept_quantization(const fs::path& package, const std::string& fingerprint,
                                              Reporter& reporter);

void remove_kept_quantization(const fs::path& package, std::string_view soc);

}  // namespace hexlm
