#include "base/steps.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hexlm {

Steps::Steps(Reporter& outer, std::vector<double> times) : outer_(outer), shares_(std::move(times)) {
  const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share = total > 0 ? share / total : 0;
}

void Steps::advance_to(size_t step) {
  for (; step_ < step; ++step_) {
    before_.done += share();
    before_.resumed += share() * std::exchange(current_, {}).value_or(JobState{1, 1}).resumed;
  }
}

void Steps::show(const ProgressState& state) noexcept {
  const auto part = [&](int64_t count) {
    return state.total > 0 ? std::min(1.0, static_cast<double>(count) / static_cast<double>(state.total)) : 0;
  };
  const JobState shown = state.job.value_or(JobState{part(state.done), part(state.resumed)});
  if (!current_ || shown.done > current_->done) current_ = shown;
  JobState job = {before_.done + share() * current_->done, before_.resumed + share() * current_->resumed};
  if (job.done == job.resumed) elapsed_ = {};
  job.seconds = elapsed_.seconds();
  ProgressState whole = state;
  whole.job = job;
  outer_.show(whole);
}

}  // namespace hexlm
