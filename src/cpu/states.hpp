#pragma once

#include <variant>

#include "cpu/kv_cache.hpp"

namespace hexlm::cpu {

/// A ring of a value's last rows. Those of a chunk wait until it is done, so one that is cancelled changes nothing.
class LastRows {
 public:
  explicit LastRows(const State& state) : ring_(state.reach, state.width), next_(ring_) {}

  int capacity() const { return ring_.rows; }
  const float* row(int index) const { return ring_.row(index % capacity()).data(); }

  void stage(int first, Rows<const float> rows) {
    next_ = ring_;
    for (int i = std::max(0, rows.rows - capacity()); i < rows.rows; ++i)
      std::copy_n(rows.row(i), rows.columns, next_.row((first + i) % capacity()).begin());
  }
  void commit() { std::swap(ring_, next_); }

  Matrix read(int first, int rows) const {
    Matrix out(0, ring_.columns);
    while (out.rows < rows) out.append(ring_.row((first + out.rows) % capacity()));
    return out;
  }
  void write(const Machine& /*machine*/, int first, const Matrix& rows) {
    stage(first, rows_of(rows));
    commit();
  }

 private:
  Matrix ring_;
  Matrix next_;
};

/// A ring of one row, which its op writes. A chunk's waits until that is done, too.
class RecurrentState {
 public:
  explicit RecurrentState(const State& state) : now_(state.width * sizeof(float)), next_(now_.size()) {}

  static int capacity() { return 1; }

  /// For a chunk behind so many rows.
  const float* before(int past) {
    if (past == 0) std::ranges::fill(now_.as<float>(), 0);
    return now_.as<float>().data();
  }
  float* after() { return next_.as<float>().data(); }
  void commit() { std::swap(now_, next_); }

  Matrix read(int /*first*/, int rows) const {
    Matrix out(0, static_cast<int>(now_.as<float>().size()));
    if (rows > 0) out.append(now_.as<float>());
    return out;
  }
  void write(const Matrix& rows) {
    if (rows.rows > 0) std::ranges::copy(rows.row(rows.rows - 1), now_.as<float>().begin());
  }
  void write(const Machine& /*machine*/, int /*first*/, const Matrix& rows) { write(rows); }

 private:
  Buffer now_;
  Buffer next_;
};

using StateMemory = std::variant<KvCache, LastRows, RecurrentState>;

}  // namespace hexlm::cpu
