#pragma once

#include "package/manifest.hpp"

// A package goes to other people's devices, so it names a local checkpoint without its path. The path is in the cache
// of the machine that made it.
namespace hexlm {

/// The last part of an absolute path. A hub id stays as it is.
std::string without_path(const std::string& name);
Provenance without_paths(Provenance source);

/// `source` is the manifest's, with its paths.
void remember_origin(const Manifest& manifest, const Provenance& source);

/// The manifest's source, with its paths if this machine has made the package.
Provenance recall_origin(const Manifest& manifest);

}  // namespace hexlm
