#include "base/steps.hpp"

#include "support/support.hpp"

namespace hexlm::test {
namespace {

class LastJob final : public Reporter {
 public:
  void show(const ProgressState& state) noexcept override { job = state.job.value_or(JobState{-1}); }

  JobState job;
};

TEST(Steps, NestedWorkCountsByItsShare) {
  LastJob seen;
  Steps whole(seen, {1, 3});
  Progress(whole, "first", 2).advance(2);
  EXPECT_DOUBLE_EQ(seen.job.done, 0.25);
  whole.next();
  Steps second(whole, {1, 1});
  Progress(second, "half of a half", 4).advance(2);
  EXPECT_DOUBLE_EQ(seen.job.done, 0.25 + 0.75 / 4);
  EXPECT_EQ(seen.job.resumed, 0);
}

TEST(Steps, RepeatedWorkDoesNotGoBack) {
  LastJob seen;
  Steps steps(seen, {1, 1});
  steps.advance_to(1);
  Progress(steps, "once", 2).advance();
  steps.advance_to(0);
  const Progress again(steps, "again", 2);
  EXPECT_DOUBLE_EQ(seen.job.done, 0.75);
}

TEST(Steps, WhatAnEarlierRunDidSaysNothingOfTheSpeed) {
  LastJob seen;
  Steps steps(seen, {1, 1});
  steps.next();
  Progress progress(steps, "resumed", 10, ProgressUnit::Steps, /*resumed=*/4);
  EXPECT_EQ(seen.job.seconds_left(), std::nullopt);
  progress.advance(2);
  seen.job.seconds = 60;
  EXPECT_NEAR(seen.job.seconds_left().value_or(0), 120, 1e-6);
}

}  // namespace
}  // namespace hexlm::test
