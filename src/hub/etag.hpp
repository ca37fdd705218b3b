#pragma once

#include "base/files.hpp"

namespace hexlm {

/// The hub's etag of a file is its hash: SHA-256 for one in Git LFS or Xet, and else Git's own SHA-1. False only if the
/// etag has one of these forms, which a mirror's need not have, and the contents are others.
bool fits_etag(const fs::path& file, const std::string& etag);

}  // namespace hexlm
