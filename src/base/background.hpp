#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "base/progress.hpp"

namespace hexlm {

/// Long tasks on threads of their own, begun in their order, so one may wait for those before it. None is begun once
/// one has failed. The destructor cancels those that still run.
class BackgroundTasks {
 public:
  using Body = std::function<void(int task, Reporter& reporter)>;

  BackgroundTasks(int tasks, int threads, Body body);
  BackgroundTasks(const BackgroundTasks&) = delete;
  BackgroundTasks& operator=(const BackgroundTasks&) = delete;
  ~BackgroundTasks() { cancel(); }

  /// Once for each task, in their order. Throws what the task threw. Meanwhile `progress` shows how far all have come,
  /// and `reporter` gets their notes.
  void await(int task, Progress& progress, Reporter& reporter);

 private:
  struct Task final : Reporter {
    void note(std::string_view message) override;
    void show(const ProgressState& state) noexcept override;
    bool cancelled() const override { return is_cancelled; }

    std::atomic<bool> is_cancelled = false;
    std::atomic<double> done = 0;
    std::promise<void> end;
    std::mutex notes_mutex;
    std::vector<std::string> notes;
  };

  void work();
  void cancel();
  void pass_notes_on(Reporter& reporter);

  Body body_;
  std::vector<Task> tasks_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::future<void>> threads_;  // last, so that they are joined first
};

}  // namespace hexlm
