#pragma once

#include "base/files.hpp"

// A commit is one rename, which gives the folder of the new files and their manifest a name of its own inside the
// package. Moving them into place comes after that, and whoever opens the package next can take it up.
namespace hexlm {

inline constexpr const char* kArrivalFolder = ".hexlm-committed";

/// Whether there are committed files that are not all in place yet.
bool has_arrival(const fs::path& package);

/// Moves them into place, if there are any, and removes the files that only the old manifest lists.
void finish_arrival(const fs::path& package);

}  // namespace hexlm
