#include "base/thread_pool.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/system.hpp"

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

}  // namespace

ThreadPool::ThreadPool(int threads) {
  const std::vector<int> fast = fast_cores(allowed_cores());
  if (threads <= 0) threads = static_cast<int>(fast.size());
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread, threads, fast] {
        if (threads <= std::ssize(fast)) stay_on(fast);
        work(thread);
      });
    }
  } catch (const std::exception& error) {
    stop();
    throw Error("cannot start {} threads: {}", threads, error.what()).with_hint("use fewer --threads.");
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
