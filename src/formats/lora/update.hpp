#pragma once

#include <optional>

#include "base/tensor.hpp"

namespace hexlm {

/// What LoRA learned for one weight. A linear layer's weight is [outputs, inputs]; a table's is the transpose.
struct LoraUpdate {
  Tensor a;                          // [rank, inputs]
  Tensor b;                          // [outputs, rank]
  std::optional<Tensor> magnitudes;  // DoRA's: [outputs]
  float scale = 1;
  bool transposed = false;

  Shape weight_shape() const;

  /// weight + scale × B × A in F32; with DoRA, each output's weights are then scaled to its magnitude.
  Tensor applied_to(const Tensor& weight) const;
};

}  // namespace hexlm
