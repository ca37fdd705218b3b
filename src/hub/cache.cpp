#include "hub/cache.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace hexlm {
namespace {

Descriptor open_to_append(const fs::path& path) {
  fs::create_directories(path.parent_path());
  Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (file.get() < 0) throw fs::filesystem_error("open", path, {errno, std::generic_category()});
  return file;
}

}  // namespace

bool is_commit_hash(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HubCache::HubCache(const fs::path& root, std::string_view repository) {
  const size_t slash = repository.find('/');
  const std::string name = fmt::format("models--{}--{}", repository.substr(0, slash), repository.substr(slash + 1));
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::vector<std::string> HubCache::files_of(const std::string& commit) const {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& item : fs::directory_iterator(snapshot(commit), ignored)) {
    if (item.is_regular_file(ignored)) names.push_back(item.path().filename().string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_commit_hash(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (!fs::is_regular_file(ref)) return std::nullopt;
  std::string commit = read_file(ref).substr(0, 40);
  return is_commit_hash(commit) ? std::optional(std::move(commit)) : std::nullopt;
}

bool HubCache::is_marked_absent(const std::string& commit, std::string_view file) const {
  return fs::exists(folder_ / ".no_exist" / commit / file);
}

bool HubCache::is_damaged(const std::string& commit, const std::string& file) const {
  const fs::path pointer = snapshot(commit) / file;
  return file.ends_with(".safetensors") && fs::exists(pointer) &&
         !fits_etag(pointer, fs::canonical(pointer).filename());
}

void HubCache::remember_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_if_possible(folder_ / "refs" / revision, commit);
}

void HubCache::mark_absent(const std::string& commit, std::string_view file) const {
  if (!is_marked_absent(commit, file)) write_if_possible(folder_ / ".no_exist" / commit / file, "");
}

Descriptor HubCache::lock(const std::string& etag, Reporter& reporter) const {
  Descriptor file = open_to_append(locks_ / (etag + ".lock"));
  // Any other failure means a file system without locks, which should not stop a lone process.
  for (bool first = true; ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; first = false) {
    if (first) reporter.note("waiting for another process that is downloading the same file");
    pause_for(0.1, reporter);
  }
  return file;
}

void HubCache::link(const std::string& etag, const std::string& commit, const std::string& file) const {
  const fs::path pointer = snapshot(commit) / file;
  if (fs::exists(pointer)) return;
  fs::create_directories(pointer.parent_path());
  fs::remove(pointer);  // a link whose blob was deleted
  std::error_code failure;
  fs::create_symlink(blob(etag).lexically_relative(pointer.parent_path()), pointer, failure);
  if (failure) fs::rename(blob(etag), pointer);  // exFAT has no links
}

PartialBlob::PartialBlob(fs::path blob)
    : blob_(std::move(blob)),
      path_(blob_.string() + ".incomplete"),
      file_(open_to_append(path_)),
      size_(static_cast<int64_t>(fs::file_size(path_))) {}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail();
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialBlob::clear() {
  if (::ftruncate(file_.get(), 0) != 0) fail();
  size_ = 0;
}

bool PartialBlob::is_right() const { return fits_etag(path_, blob_.filename()); }

void PartialBlob::finish() {
  if (::fsync(file_.get()) != 0) fail();
  fs::rename(path_, blob_);
}

void PartialBlob::fail() const { throw fs::filesystem_error("write", path_, {errno, std::generic_category()}); }

void pause_for(double seconds, const Reporter& reporter) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    reporter.check_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace hexlm
