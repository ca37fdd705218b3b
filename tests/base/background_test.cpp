#include "base/background.hpp"

#include <latch>
#include <thread>

#include "base/error.hpp"
#include "support/support.hpp"

namespace hexlm::test {
namespace {

TEST(BackgroundTasks, RunSideBySide) {
  std::latch both(2);
  std::vector<int> ran(4);
  BackgroundTasks tasks(4, 2, [&](int task, Reporter& /*reporter*/) {
    if (task < 2) both.arrive_and_wait();
    ++ran[task];
  });
  Progress progress(Reporter::silent(), "", 4);
  for (int task = 0; task < 4; ++task) tasks.await(task, progress, Reporter::silent());
  EXPECT_THAT(ran, ElementsAre(1, 1, 1, 1));
}

TEST(BackgroundTasks, AFailureShowsInItsTurnAndEndsTheRest) {
  std::latch three(3);
  std::atomic<int> begun = 0;
  TestReporter seen;
  const auto run = [&] {
    BackgroundTasks tasks(4, 3, [&](int task, Reporter& reporter) {
      ++begun;
      if (task == 2) reporter.note("from the third");
      three.arrive_and_wait();
      if (task == 0) throw Error("the first");
      for (;; std::this_thread::yield()) reporter.check_cancelled();
    });
    Progress progress(Reporter::silent(), "", 4);
    tasks.await(0, progress, seen);
  };
  EXPECT_THAT(error_of(run), HasSubstr("the first"));
  EXPECT_EQ(begun, 3);
  EXPECT_THAT(seen.notes, ElementsAre("from the third"));
}

}  // namespace
}  // namespace hexlm::test
