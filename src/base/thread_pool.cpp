#include "base/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>

namespace hexlm {
namespace {

// Together about a millisecond: longer than the gaps inside a forward pass, shorter than anyone would notice.
constexpr int kSpinsPerYield = 64;
constexpr int kSpinsBeforeSleep = 512 * kSpinsPerYield;

void relax(int spins) {
  if (spins % kSpinsPerYield == 0) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

#ifdef __linux__
/// Leaves out a phone's little cores, which would hold up the end of every loop. Where the kernel rates no core's
/// capacity, all count.
int fast_cores(const cpu_set_t& cores) {
  std::vector<int> capacities;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpu_capacity") >> capacities.emplace_back();
  }
  const int highest = std::ranges::max(capacities);
  return static_cast<int>(std::ranges::count_if(capacities, [&](int capacity) { return 2 * capacity >= highest; }));
}
#endif

int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return fast_cores(cores);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  if (threads <= 0) threads = usable_cores();
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_;
  loops_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int tasks, const void* body, Call call) {
  const std::lock_guard lock(one_loop_);
  body_ = body;
  call_ = call;
  tasks_ = tasks;
  unfinished_.store(tasks, std::memory_order_relaxed);
  unclaimed_ = tasks;
  if (sleepers_ > 0) {
    ++loops_;
    loops_.notify_all();
  }
  take_tasks(0);
  for (int spins = 1; unfinished_.load(std::memory_order_acquire) > 0; spins = spins % kSpinsPerYield + 1) relax(spins);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  int finished = 0;
  // A successful claim keeps the loop open, so its fields may be read only after one.
  for (int left = 0; (left = unclaimed_.fetch_sub(1, std::memory_order_acquire)) > 0; ++finished) {
    try {
      call_(body_, tasks_ - left, thread);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  for (int spins = 1; !stopping_.load(std::memory_order_relaxed); ++spins) {
    if (unclaimed_.load(std::memory_order_relaxed) > 0) {
      take_tasks(thread);
      spins = 0;
    } else if (spins < kSpinsBeforeSleep) {
      relax(spins);
    } else {
      const uint32_t seen = loops_;
      ++sleepers_;
      if (unclaimed_ <= 0 && !stopping_) loops_.wait(seen);
      --sleepers_;
      spins = 0;
    }
  }
}

}  // namespace hexlm
