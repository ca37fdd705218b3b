#pragma once

#include <algorithm>
#include <map>

#include "cpu/machine.hpp"
#include "cpu/shares.hpp"
#include "graph/graph.hpp"

namespace hexlm::cpu {

/// Computes causal convolutions. It keeps their weights with a row for each tap, as vectors need them.
class Convolver {
 public:
  Convolver(const Kernels& kernels, const Graph& graph) : kernels_(kernels), graph_(graph) {}

  /// Before the op's first use.
  void reserve(const CausalConv& op) {
    if (!taps_.contains(op.weight))
      taps_[op.weight] = transposed(graph_.weights[op.weight].to_matrix().with_columns(op.taps));
  }

  /// Some channels of one row. `row_at(index)` is a whole row of the input, or null before the sequence's start.
  template <class RowAt>
  void convolve(const CausalConv& op, int row, Interval channels, const RowAt& row_at, float* out) const {
    const Matrix& taps = taps_.at(op.weight);
    std::fill_n(out, channels.size(), 0);
    for (int tap = 0; tap < op.taps; ++tap) {
      if (const float* in = row_at(row - (op.taps - 1) + tap))
        kernels_.floats.add_product(&taps.row(tap)[channels.first], in + channels.first, channels.size(), out);
    }
  }

 private:
  const Kernels& kernels_;
  const Graph& graph_;
  std::map<WeightId, Matrix> taps_;
};

}  // namespace hexlm::cpu
