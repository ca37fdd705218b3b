#pragma once

#include <map>

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

/// Some output channels of a weight, and how errors in them combine in the loss.
struct OutputBlock {
  std::vector<int> rows;  // from the least to the most sensitive
  Matrix lower;           // the Cholesky factor of their Fisher information, in that order
};

/// How the KL divergence from the float model responds to errors in one linear's weight.
struct Curvature {
  std::vector<OutputBlock> blocks;  // each row is in one
  double sensitivity = 0;           // the divergence that rounding would cause, up to a factor common to all weights
};

using Curvatures = std::map<WeightId, Curvature>;

/// Measures every linear but the last, by gradients of tokens that the float model itself draws.
Curvatures measure_curvatures(const Graph& graph, std::span<const Window> windows, ThreadPool& pool,
                              Reporter& reporter);

}  // namespace hexlm
