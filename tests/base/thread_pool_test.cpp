#include "base/thread_pool.hpp"

#include "support/support.hpp"

namespace hexlm::test {

TEST(ThreadPool, RunsEachTaskOnceAlsoAfterItsWorkersSlept) {
  ThreadPool pool(4);
  for (int loop = 0; loop < 2000; ++loop) {
    if (loop % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::vector<int> calls(loop % 37);
    pool.for_each(loop % 37, [&](int task, int thread) { calls[task] += thread < pool.size() ? 1 : 100; });
    ASSERT_THAT(calls, ::testing::Each(1));
  }
}

TEST(ThreadPool, PassesOnAnErrorAndStaysUsable) {
  ThreadPool pool(3);
  const auto failing = [](int task, int) {
    if (task == 5) throw Error("task {}", task);
  };
  EXPECT_THAT(error_of([&] { pool.for_each(9, failing); }), HasSubstr("task 5"));
  EXPECT_NO_THROW(pool.for_each(4, failing));
}

}  // namespace hexlm::test
