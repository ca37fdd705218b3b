#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/thread_pool.hpp"

namespace hexlm::cpu {

/// The indices from `first` up to, but without, `end`.
struct Interval {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
};

/// Cuts work into tasks that shrink: each round deals half of what is left out to the threads. The long first tasks
/// keep streams from memory unbroken, and the short last ones let fast and slow threads finish together.
class Shares {
 public:
  /// Only the first round's tasks are shorter than `least_units`.
  Shares(int units, int threads, int least_units = 1)
      : units_(units),
        threads_(std::clamp(units, 1, threads)),
        rounds_(threads_ == 1 ? 1 : rounds_for(units / threads_ / least_units)) {}

  int tasks() const { return rounds_ * threads_; }
  Interval operator[](int task) const { return {start_of(task), start_of(task + 1)}; }

 private:
  static constexpr int kMostRounds = 5;  // the last tasks are then 1/16 of a thread's work

  static int rounds_for(unsigned shortest_tasks) {
    return std::clamp<int>(std::bit_width(shortest_tasks), 1, kMostRounds);
  }

  int left_before(int round) const { return round >= rounds_ ? 0 : units_ >> round; }

  int start_of(int task) const {
    const int left = left_before(task / threads_);
    const int64_t dealt = left - left_before(task / threads_ + 1);
    return units_ - left + static_cast<int>(dealt * (task % threads_) / threads_);
  }

  int units_;
  int threads_;
  int rounds_;
};

/// Calls `body(row)` for each row, in parallel.
template <class Body>
void for_each_row(ThreadPool& pool, Interval rows, const Body& body) {
  const Shares shares(rows.size(), pool.size());
  pool.for_each(shares.tasks(), [&](int task, int /*thread*/) {
    const Interval share = shares[task];
    for (int row = share.first; row < share.end; ++row) body(rows.first + row);
  });
}

}  // namespace hexlm::cpu
