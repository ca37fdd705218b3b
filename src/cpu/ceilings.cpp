#include "cpu/cpu.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "cpu/machine.hpp"

namespace hexlm {
namespace {

/// The best of several tries, since noise only ever slows a machine. `work(task)` returns how much it did.
template <class Work>
double best_rate(ThreadPool& pool, int tasks, const Work& work) {
  constexpr int kTries = 8;
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::atomic<int64_t> done = 0;
    const Stopwatch watch;
    pool.for_each(tasks, [&](int task, int /*thread*/) { done += work(task); });
    best = std::max(best, static_cast<double>(done) / watch.seconds());
  }
  return best;
}

}  // namespace

Ceilings measure_ceilings(ThreadPool& pool) {
  constexpr int kTasks = 128;
  constexpr size_t kTaskBytes = 4 << 20;  // in all, far more than any cache holds
  constexpr int kRounds = 50'000;
  const cpu::Kernels& kernels = cpu::default_kernels();
  const Buffer memory(kTasks * kTaskBytes);
  std::ranges::fill(memory.span(), std::byte{1});  // untouched pages would all be the same page
  const auto read = [&](int task) {
    kernels.floats.read(memory.data() + task * kTaskBytes, kTaskBytes);
    return static_cast<int64_t>(kTaskBytes);
  };
  return {best_rate(pool, kTasks, read),
          best_rate(pool, kTasks, [&](int /*task*/) { return kernels.integers.spin(kRounds); }),
          best_rate(pool, kTasks, [&](int /*task*/) { return kernels.floats.spin(kRounds); })};
}

}  // namespace hexlm
