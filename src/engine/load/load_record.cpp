#include "engine/load/load_record.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

namespace hexlm {
namespace {

constexpr std::string_view kBegun = "loading";
constexpr std::string_view kPassed = "passed with QNN ";
constexpr std::string_view kFailed = "failed: ";

}  // namespace

LoadRecord::LoadRecord(const fs::path& folder, std::string_view key) {
  if (folder.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const fs::path path = folder / ("load-" + hash_text(key));
  file_ = Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!is_kept()) return;
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
  before_ = read_file(path);
}

bool LoadRecord::has_passed(std::string_view qnn_version) const {
  return before_ == fmt::format("{}{}", kPassed, qnn_version);
}

std::optional<std::string> LoadRecord::objection() const {
  if (before_ == kBegun) return "the last attempt to load this build crashed the program, or was killed";
  if (before_.starts_with(kFailed)) return "an earlier load found " + before_.substr(kFailed.size());
  return std::nullopt;
}

void LoadRecord::begin() { write(kBegun); }
void LoadRecord::pass(std::string_view qnn_version) { write(fmt::format("{}{}", kPassed, qnn_version)); }
void LoadRecord::fail(std::string_view why) { write(fmt::format("{}{}", kFailed, why)); }

// Synced, since a DSP that goes wrong can take the whole phone down.
void LoadRecord::write(std::string_view text) {
  const bool written = is_kept() && ::ftruncate(file_.get(), 0) == 0 &&
                       ::pwrite(file_.get(), text.data(), text.size(), 0) == std::ssize(text) &&
                       ::fdatasync(file_.get()) == 0;
  if (!written) file_ = Descriptor();
}

}  // namespace hexlm
