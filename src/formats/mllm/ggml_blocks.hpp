#pragma once

#include <cstddef>
#include <cstdint>

#include "base/tensor.hpp"

namespace hexlm {

/// One of ggml's quantized types, which pack a fixed number of consecutive weights into a block.
struct GgmlBlock {
  size_t values;
  size_t bytes;
  void (*decode)(const uint8_t* block, float* out);
};

extern const GgmlBlock kGgmlQ4_0, kGgmlQ8_0, kGgmlQ4_K, kGgmlQ6_K;

/// `blocks` need not be aligned. The result is F32.
Tensor dequantize_ggml(const GgmlBlock& type, const Bytes& blocks, Shape shape);

}  // namespace hexlm
