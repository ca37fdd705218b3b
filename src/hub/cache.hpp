#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm {

/// Whether the text is 40 hexadecimal digits.
bool is_commit_hash(std::string_view text);

/// One model's part of huggingface_hub's cache:
///
///     models--owner--name/blobs/<etag>                  the contents
///                         snapshots/<commit>/<file>     links to them
///                         refs/<revision>               the commit that a branch or tag was last seen at
///                         .no_exist/<commit>/<file>     marks a file that the commit lacks
///     .locks/models--owner--name/<etag>.lock            held while a blob is written
class HubCache {
 public:
  HubCache(const fs::path& root, std::string_view repository);

  fs::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  /// The files at the top of a snapshot whose contents are there.
  std::vector<std::string> files_of(const std::string& commit) const;

  std::optional<std::string> commit_of(const std::string& revision) const;
  bool is_marked_absent(const std::string& commit, std::string_view file) const;

  /// Whether these are weights, and not the ones that their blob is named for. Smaller files are not judged, since
  /// people edit them in place.
  bool is_damaged(const std::string& commit, const std::string& file) const;

  /// These two serve only later runs without a network, so they let a read-only cache pass.
  void remember_commit(const std::string& revision, const std::string& commit) const;
  void mark_absent(const std::string& commit, std::string_view file) const;

  /// Waits for any other process that is writing the blob. The lock lasts as long as the descriptor.
  Descriptor lock(const std::string& etag, Reporter& reporter) const;

  /// Makes the blob appear in the snapshot.
  void link(const std::string& etag, const std::string& commit, const std::string& file) const;

 private:
  fs::path folder_;
  fs::path locks_;
};

/// A blob that is being downloaded. What it has received outlasts the process, for the next run to go on from.
class PartialBlob {
 public:
  explicit PartialBlob(fs::path blob);

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();

  /// Whether it has the hash that names the blob.
  bool is_right() const;

  /// Gives the blob its final name.
  void finish();

 private:
  [[noreturn]] void fail() const;

  fs::path blob_;
  fs::path path_;
  Descriptor file_;
  int64_t size_ = 0;
};

/// Sleeps, but throws as soon as the work is cancelled.
void pause_for(double seconds, const Reporter& reporter);

/// The hub's etag of a file is its hash: SHA-256 for one in Git LFS or Xet, and else Git's own SHA-1. False only if the
/// etag has one of these forms, which a mirror's need not have, and the contents are others.
bool fits_etag(const fs::path& file, const std::string& etag);

}  // namespace hexlm
