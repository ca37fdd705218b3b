#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace hexlm {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// How long a wait may be before it shows progress, and looks whether it was cancelled.
inline constexpr std::chrono::milliseconds kPollInterval{100};

enum class ProgressUnit { Steps, Bytes };

/// How far the job has come that some work is a step of.
struct JobState {
  double done = 0;     // from 0 to 1
  double resumed = 0;  // the part of `done` that an earlier run did
  double seconds = 0;

  /// Nothing while too little is done to tell.
  std::optional<double> seconds_left() const;
};

struct ProgressState {
  std::string label;
  ProgressUnit unit = ProgressUnit::Steps;
  int64_t done = 0;
  int64_t total = 0;    // 0 if unknown
  int64_t resumed = 0;  // the part of `done` that an earlier run did
  Stopwatch elapsed;
  bool ended = false;
  std::optional<JobState> job;
};

/// Where long work says what it is doing, and learns that it should stop. The library prints nothing itself.
/// This base class ignores everything.
class Reporter {
 public:
  virtual ~Reporter() = default;
  static Reporter& silent();

  virtual void note(std::string_view /*message*/) {}
  virtual void show(const ProgressState& /*state*/) noexcept {}
  virtual bool cancelled() const { return false; }

  /// Throws an Error of kind Cancelled if `cancelled()`.
  void check_cancelled() const;
};

/// The notes that some work, which is often repeated, has given. Threads may share it.
class NoteMemory {
 public:
  bool is_new(std::string_view message);

 private:
  std::mutex mutex_;
  std::set<size_t> hashes_;
};

/// Passes on only the notes that are new.
class FirstNotes final : public Reporter {
 public:
  FirstNotes(Reporter& reporter, NoteMemory& memory) : reporter_(reporter), memory_(memory) {}
  void note(std::string_view message) override {
    if (&reporter_ != &silent() && memory_.is_new(message)) reporter_.note(message);
  }
  bool cancelled() const override { return reporter_.cancelled(); }

 private:
  Reporter& reporter_;
  NoteMemory& memory_;
};

/// Leaves the progress bar to the work around it.
class WithoutProgress final : public Reporter {
 public:
  explicit WithoutProgress(Reporter& outer) : outer_(outer) {}
  void note(std::string_view message) override { outer_.note(message); }
  bool cancelled() const override { return outer_.cancelled(); }

 private:
  Reporter& outer_;
};

/// One progress bar, which ends with its scope.
class Progress {
 public:
  Progress(Reporter& reporter, std::string label, int64_t total, ProgressUnit unit = ProgressUnit::Steps,
           int64_t resumed = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Throws if the work was cancelled. A count of 0 only shows that time passes.
  void advance(int64_t count = 1);

  /// Likewise, for steps that have begun, and whose done parts add up to `steps`.
  void show_ahead(double steps);

 private:
  Reporter& reporter_;
  ProgressState state_;
};

}  // namespace hexlm
