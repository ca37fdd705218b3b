#include "base/cache.hpp"

#include <sys/stat.h>

#include <chrono>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

constexpr std::string_view kHashed = "hashed";

// Up to here, hashing takes a few milliseconds, and is not worth a record.
constexpr off_t kAlwaysHashedBytes = 16 << 20;

struct stat status_of(const fs::path& file) {
  struct stat status = {};
  ::stat(file.c_str(), &status);  // if it fails, so does reading the file
  return status;
}

/// The time of the last change of status is in it, since `cp -p` and its like set that of modification back.
std::string stamp_of(const struct stat& status, std::string_view hash) {
  return fmt::format("{} {} {}.{} {}.{} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec, hash);
}

/// A second write within one tick of the file system's clock would leave the stamp as it is.
bool has_settled(const struct stat& status) {
  using namespace std::chrono_literals;
  const auto changed = std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  const auto tick = status.st_mtim.tv_nsec == 0 ? 2000ms : 20ms;
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - changed) > tick;
}

}  // namespace

fs::path Cache::default_folder() {
  if (const auto own = environment("HEXLM_CACHE")) return *own;
  if (const auto caches = environment("XDG_CACHE_HOME")) return fs::path(*caches) / "hexlm";
  if (const auto home = environment("HOME")) return fs::path(*home) / ".cache/hexlm";
  return {};
}

fs::path Cache::path_of(std::string_view topic, std::string_view key) const {
  return folder_ / fmt::format("{}-{}", topic, hash_text(key));
}

std::optional<std::string> Cache::recall(std::string_view topic, std::string_view key) const try {
  if (folder_.empty() || !fs::exists(path_of(topic, key))) return std::nullopt;
  return read_file(path_of(topic, key));
} catch (const std::runtime_error&) {
  return std::nullopt;
}

void Cache::remember(std::string_view topic, std::string_view key, std::string_view text) const {
  if (!folder_.empty()) write_if_possible(path_of(topic, key), text);
}

bool Cache::has_hash(const fs::path& file, std::string_view hash, const Hasher& hasher) const {
  const struct stat status = status_of(file);
  if (status.st_size > kAlwaysHashedBytes && recall(kHashed, fs::canonical(file).native()) == stamp_of(status, hash))
    return true;
  return has_hash_now(file, hash, hasher);
}

bool Cache::has_hash_now(const fs::path& file, std::string_view hash, const Hasher& hasher) const {
  const struct stat status = status_of(file);
  const bool is_settled = has_settled(status);
  const bool is_right = hasher(map_file(file).span()) == hash;
  if (status.st_size > kAlwaysHashedBytes)
    remember(kHashed, fs::canonical(file).native(), is_right && is_settled ? stamp_of(status, hash) : "");
  return is_right;
}

}  // namespace hexlm
