#include "base/progress.hpp"

#include "base/error.hpp"

namespace hexlm {

Reporter& Reporter::silent() {
  static Reporter reporter;
  return reporter;
}

std::optional<double> JobState::seconds_left() const {
  constexpr double kLeastShare = 0.02;
  if (done - resumed < kLeastShare) return std::nullopt;
  return seconds * std::max(0.0, 1 - done) / (done - resumed);
}

bool NoteMemory::is_new(std::string_view message) {
  constexpr size_t kMostKept = 1000;
  const std::lock_guard lock(mutex_);
  if (hashes_.size() == kMostKept) hashes_.clear();
  return hashes_.insert(std::hash<std::string_view>()(message)).second;
}

void Reporter::check_cancelled() const {
  if (cancelled()) throw Error("interrupted").with_kind(ErrorKind::Cancelled);
}

Progress::Progress(Reporter& reporter, std::string label, int64_t total, ProgressUnit unit, int64_t resumed)
    : reporter_(reporter),
      state_{.label = std::move(label), .unit = unit, .done = resumed, .total = total, .resumed = resumed} {
  reporter_.show(state_);
}

Progress::~Progress() {
  state_.ended = true;
  reporter_.show(state_);
}

void Progress::advance(int64_t count) {
  state_.done += count;
  reporter_.show(state_);
  reporter_.check_cancelled();
}

void Progress::show_ahead(double steps) {
  ProgressState shown = state_;
  const auto total = static_cast<double>(state_.total);
  shown.job = {(static_cast<double>(state_.done) + steps) / total, static_cast<double>(state_.resumed) / total,
               state_.elapsed.seconds()};
  reporter_.show(shown);
  reporter_.check_cancelled();
}

}  // namespace hexlm
