#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace hexlm {

/// Runs the tasks of one loop at a time on workers that stay alive, and on the calling thread.
/// Tasks come from a counter, so fast cores take more of them. A loop does not wait for a worker that never
/// took a task, so more threads than cores cost little.
class ThreadPool {
 public:
  /// 0 means one thread for each fast core. Workers stay on those, unless there are more threads than that.
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `body(task, thread)` for each task in [0, tasks), with `thread` in [0, size()). Rethrows the first
  /// exception. A body must not start another loop on the same pool.
  template <class Body>
  void for_each(int tasks, const Body& body) {
    if (tasks == 1 || workers_.empty()) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    run(tasks, &body,
        [](const void* erased, int task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  void run(int tasks, const void* body, Call call);
  void take_tasks(int thread);
  void work(int thread);
  void stop();

  std::vector<std::thread> workers_;
  std::mutex one_loop_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  int tasks_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint32_t> loops_ = 0;  // sleeping workers wait for it to change
  std::atomic<int> sleepers_ = 0;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

}  // namespace hexlm
