#pragma once

#include "cpu/evaluate.hpp"
#include "quant/storage/journal.hpp"

namespace hexlm {

/// Some output channels of a weight, and how errors in them combine in the loss.
struct OutputBlock {
  std::vector<int> rows;  // from the least to the most sensitive
  Matrix lower;           // the Cholesky factor of their Fisher information, in that order
};

/// Measures every linear but the last, by gradients of tokens that the float model itself draws. Returns for each
/// weight the KL divergence that rounding it would cause, up to a common factor. Their output blocks go into the
/// journal.
std::vector<double> measure_curvatures(const Graph& graph, std::span<const Window> windows, const Journal& journal,
                                       ThreadPool& pool, Reporter& reporter);

/// Each row of the weight is in one. None if it was not measured.
std::vector<OutputBlock> read_output_blocks(const Journal& journal, int layer, WeightId id);

}  // namespace hexlm
