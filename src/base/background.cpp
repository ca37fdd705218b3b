#include "base/background.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/system.hpp"

namespace hexlm {

BackgroundTasks::BackgroundTasks(int tasks, int threads, Body body) : body_(std::move(body)), tasks_(tasks) {
  const std::vector<int> cores = allowed_cores();
  threads = std::min(threads, tasks);
  try {
    for (int thread = 0; thread < threads; ++thread) {
      threads_.push_back(std::async(std::launch::async, [=, this] {
        // Child processes inherit this. Qualcomm's simulator has threads that spin, and would take a neighbour's time.
        if (threads == std::ssize(cores)) stay_on({&cores[thread], 1});
        work();
      }));
    }
  } catch (const std::system_error& error) {
    cancel();
    throw Error("cannot start {} threads: {}", threads, error.what()).with_hint("use fewer --threads.");
  }
}

void BackgroundTasks::cancel() {
  next_ = tasks_.size();
  for (Task& task : tasks_) task.is_cancelled = true;
}

void BackgroundTasks::Task::note(std::string_view message) {
  const std::lock_guard lock(notes_mutex);
  notes.emplace_back(message);
}

void BackgroundTasks::Task::show(const ProgressState& state) noexcept {
  if (state.job) done = state.job->done;
}

void BackgroundTasks::work() {
  for (size_t index = next_++; index < tasks_.size(); index = next_++) {
    Task& task = tasks_[index];
    try {
      body_(static_cast<int>(index), task);
      task.done = 1;
      task.end.set_value();
    } catch (...) {
      next_ = tasks_.size();
      task.end.set_exception(std::current_exception());
    }
  }
}

void BackgroundTasks::pass_notes_on(Reporter& reporter) {
  for (Task& task : tasks_) {
    const std::lock_guard lock(task.notes_mutex);
    for (const std::string& message : std::exchange(task.notes, {})) reporter.note(message);
  }
}

void BackgroundTasks::await(int task, Progress& progress, Reporter& reporter) {
  std::future<void> end = tasks_.at(task).end.get_future();
  while (end.wait_for(kPollInterval) != std::future_status::ready) {
    pass_notes_on(reporter);
    double ahead = 0;
    for (const Task& later : std::span(tasks_).subspan(task)) ahead += later.done;
    progress.show_ahead(ahead);
  }
  pass_notes_on(reporter);
  end.get();
  progress.advance();
}

}  // namespace hexlm
