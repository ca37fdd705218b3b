#include "engine/load/load_record.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"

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
  path_ = folder / ("load-" + hash_text(key));
  file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!is_kept()) return;
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
  before_ = read_file(path_);
  written_ = fs::last_write_time(path_);
}

bool LoadRecord::has_passed(std::string_view qnn_version) const {
  return before_ == fmt::format("{}{}", kPassed, qnn_version);
}

std::optional<std::string> LoadRecord::failure() const {
  if (!before_.starts_with(kFailed)) return std::nullopt;
  return "an earlier load found " + before_.substr(kFailed.size());
}

int LoadRecord::unfinished() const {
  return before_.starts_with(kBegun) ? std::max(1, std::atoi(before_.c_str() + kBegun.size())) : 0;
}

std::optional<std::string> LoadRecord::pause() const {
  constexpr double kFirstSeconds = 600;
  constexpr double kMostSeconds = 7 * 24 * 3600;
  const double seconds = std::min(kFirstSeconds * std::pow(4, unfinished() - 2), kMostSeconds);
  const double age = std::chrono::duration<double>(fs::file_time_type::clock::now() - written_).count();
  if (unfinished() < 2 || std::abs(age) >= seconds) return std::nullopt;  // the clock may have been set back
  return fmt::format("the last {} attempts to load this build crashed the program, or were killed; the next is in {}",
                     unfinished(), format_duration(seconds - age));
}

void LoadRecord::begin() { write(fmt::format("{} {}", kBegun, unfinished() + 1)); }
void LoadRecord::pass(std::string_view qnn_version) { write(fmt::format("{}{}", kPassed, qnn_version)); }
void LoadRecord::fail(std::string_view why) { write(fmt::format("{}{}", kFailed, why)); }

void LoadRecord::withdraw() {
  write(before_);
  std::error_code ignored;
  fs::last_write_time(path_, written_, ignored);  // so that a pause does not begin again
}

// Synced, since a DSP that goes wrong can take the whole phone down.
void LoadRecord::write(std::string_view text) {
  const bool written = is_kept() && ::ftruncate(file_.get(), 0) == 0 &&
                       ::pwrite(file_.get(), text.data(), text.size(), 0) == std::ssize(text) &&
                       ::fdatasync(file_.get()) == 0;
  if (!written) file_ = Descriptor();
}

}  // namespace hexlm
