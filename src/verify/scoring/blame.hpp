#pragma once

#include "base/thread_pool.hpp"
#include "quant/storage/store.hpp"
#include "verify/scoring/score.hpp"

namespace hexlm {

/// One tensor's part of a KL divergence. It is negative where the tensor makes up for others' errors.
struct Blame {
  std::string tensor;  // routed experts count as one, with the format of the first
  WeightFormat format;
  int64_t bytes = 0;
  double kl = 0;
};

struct Attribution {
  double kl = 0;               // of the weights alone, with float activations
  std::vector<Blame> tensors;  // from the largest part down
};

/// Shares out the divergence of a quantized graph from the one that it was made from.
///
/// The divergence is nearly quadratic in the errors that the tensors add, so it is half the sum of each error times its
/// gradient. One backward pass gives them all.
Attribution attribute_divergence(const Graph& quantized, Graph original, std::span<const Exercise> exercises,
                                 const WeightStore& store, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
