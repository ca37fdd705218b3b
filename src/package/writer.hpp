#pragma once

#include <optional>

#include "base/files.hpp"
#include "base/progress.hpp"
#include "package/manifest.hpp"

namespace hexlm {

/// Files on their way into a package. They gather in a hidden folder inside it, and until `commit` the destination
/// stays as it was: a whole package, or none. Files that no manifest lists are never removed.
class PackageWriter {
 public:
  /// Throws unless the destination is absent, empty, a package, or what a killed run left; or if it is being written.
  explicit PackageWriter(fs::path destination);
  PackageWriter(const PackageWriter&) = delete;
  PackageWriter& operator=(const PackageWriter&) = delete;
  ~PackageWriter();

  const fs::path& destination() const { return destination_; }

  /// Where to write the package's files.
  const fs::path& folder() const { return staging_; }

  /// The same for one file, whose folders it creates.
  fs::path file(const std::string& name) const;

  /// A place for unfinished work. It goes with the writer that claimed it, unless that is killed or ends in an error.
  fs::path claim_journal_folder();

  /// Lets that folder stay, for the next run.
  void keep_journal() { has_journal_ = false; }

  /// The package will have no draft model, even if it has one now.
  void drop_draft() { drops_draft_ = true; }

  /// Makes the files the package's, all at once. Of the package that was there, it keeps what was not written
  /// anew, unless that is of a replaced or damaged build, or belongs to a graph or weights that have changed.
  void commit(const Provenance& source, Reporter& reporter);

 private:
  fs::path destination_;
  fs::path staging_;
  bool created_ = false;
  bool has_journal_ = false;
  bool drops_draft_ = false;
  Descriptor lock_;
  std::optional<Manifest> before_;
};

// A commit is one rename, which gives the folder of the new files and their manifest a name of its own inside the
// package. Moving them into place comes after that, and whoever opens the package next can take it up.

inline constexpr const char* kArrivalFolder = ".hexlm-committed";

/// Whether there are committed files that are not all in place yet.
bool has_arrival(const fs::path& package);

/// Moves them into place, if there are any, and removes the files that only the old manifest lists.
void finish_arrival(const fs::path& package);

}  // namespace hexlm
