#pragma once

#include <vector>

#include "base/progress.hpp"

namespace hexlm {

/// Tells how far a job of several steps has come. Work that reports here belongs to the current step, and may have
/// Steps of its own. A step that shows no progress counts as done by an earlier run.
class Steps final : public Reporter {
 public:
  /// For each step, its expected time in any unit. The first is current.
  Steps(Reporter& outer, std::vector<double> times);

  /// Work that is repeated does not go back.
  void advance_to(size_t step);
  void next() { advance_to(step_ + 1); }

  void note(std::string_view message) override { outer_.note(message); }
  void show(const ProgressState& state) noexcept override;
  bool cancelled() const override { return outer_.cancelled(); }

 private:
  double share() const { return step_ < shares_.size() ? shares_[step_] : 0; }

  Reporter& outer_;
  std::vector<double> shares_;
  size_t step_ = 0;
  JobState before_;                  // the steps before the current one
  std::optional<JobState> current_;  // of that step alone
  Stopwatch elapsed_;                // since the first work that counts
};

}  // namespace hexlm
