#include "package/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/error.hpp"
#include "package/documents.hpp"

namespace hexlm {
namespace {

std::map<std::string, FileRecord> files_listed_in(const fs::path& folder) {
  const fs::path path = folder / kManifestFile;
  return fs::exists(path) ? parse_manifest(read_text(path), path.string()).files : std::map<std::string, FileRecord>();
}

/// Any step may have been done before. The manifest comes last, since it is the sign that something is left to do.
void move_into_place(const fs::path& arrival, const fs::path& package) {
  const auto files = files_listed_in(arrival);
  for (const auto& entry : files_listed_in(package)) {
    if (files.contains(entry.first)) continue;
    const fs::path path = package / entry.first;
    std::error_code ignored;
    fs::remove(path, ignored);
    if (fs::path(entry.first).has_parent_path()) fs::remove(path.parent_path(), ignored);  // only if it is empty
  }
  for (const auto& entry : files) {
    if (!fs::exists(arrival / entry.first)) continue;
    fs::create_directories((package / entry.first).parent_path());
    fs::rename(arrival / entry.first, package / entry.first);
  }
  fs::rename(arrival / kManifestFile, package / kManifestFile);
  fs::remove_all(arrival);
}

}  // namespace

bool has_arrival(const fs::path& package) {
  std::error_code ignored;
  return fs::exists(package / kArrivalFolder / kManifestFile, ignored);
}

void finish_arrival(const fs::path& package) try {
  if (!has_arrival(package)) return;
  const fs::path arrival = package / kArrivalFolder;
  const Descriptor lock(::open(arrival.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (::flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) continue;
  if (has_arrival(package)) move_into_place(arrival, package);
} catch (const fs::filesystem_error& error) {
  throw Error("the newest files of {} cannot be moved into place: {}", package.string(), error.code().message())
      .with_hint("they are whole, in {}. Make the folder writable, and use the package again.", kArrivalFolder);
}

}  // namespace hexlm
