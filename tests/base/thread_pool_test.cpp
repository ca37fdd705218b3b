#include "base/thread_pool.hpp"

#include "base/system.hpp"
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

TEST(ThreadPool, WakesEveryWorker) {
  ThreadPool pool(3);
  for (int loop = 0; loop < 3; ++loop) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::atomic<int> arrived = 0;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    pool.for_each(3, [&](int /*task*/, int /*thread*/) {
      ++arrived;
      while (arrived < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      EXPECT_EQ(arrived, 3);
    });
  }
}

TEST(Cores, LittleOnesAreLeftOut) {
  const TempDir folder;
  const std::vector cores = {0, 1, 2, 4};
  EXPECT_EQ(fast_cores(cores, folder.path()), cores);
  for (const auto& [name, capacity] : {std::pair("cpu0", "280"), {"cpu1", "855"}, {"cpu2", "280"}, {"cpu4", "1024"}}) {
    fs::create_directory(folder.path() / name);
    write_file(folder.path() / name / "cpu_capacity", capacity);
  }
  EXPECT_THAT(fast_cores(cores, folder.path()), ElementsAre(1, 4));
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
