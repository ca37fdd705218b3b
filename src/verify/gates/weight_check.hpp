#pragma once

#include "base/fault.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"
#include "package/proof/records.hpp"
#include "quant/recipe.hpp"

// The first link of the chain: the float model against the quantized weights.
//
// The quantized model reads a passage or a picture, and each op that has weights is computed again from the same inputs
// with the float ones. A package keeps a sketch of each result, so any later compile can compare without the
// checkpoint. A smaller sketch of the quantized op's own output shows that it, and so the inputs of those behind it,
// are as they were.
namespace hexlm {

struct WeightError {
  int layer = 0;
  std::string op;
  std::string weight;
  double error = 0;  // of the op's output, as a share of it
  double limit = 0;  // for the weight's format; docs/design/verification.md gives the noise that it lies above
  bool has_4_bits = false;
};

/// `unrounded` has the same nodes as `quantized`, and float weights.
void sketch_float_ops(const Graph& quantized, const Graph& unrounded, const Window& passage, Reference& reference,
                      ThreadPool& pool, Reporter& reporter);

/// Adds an error for each op. Throws FaultFound at the first that passes its limit, or has changed.
void check_weights(const Graph& quantized, const Window& passage, const Reference& reference, Recipe recipe,
                   std::vector<WeightError>& errors, ThreadPool& pool, Reporter& reporter);

/// For weights that each keep their limit, and together cause too much divergence.
Fault blame_weights(const std::vector<WeightError>& errors, Recipe recipe, const std::string& evidence);

}  // namespace hexlm
