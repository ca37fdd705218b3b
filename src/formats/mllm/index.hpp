#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/tensor.hpp"
#include "formats/checkpoint.hpp"

// What an .mllm file holds, in the forms that it stores.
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

/// A tensor as an .mllm file holds it. Its size agrees with its type and shape.
struct MllmTensor {
  std::string_view type_name;
  std::optional<DType> dtype;         // either this
  const GgmlBlock* blocks = nullptr;  // or this
  Shape shape;                        // in version 1, {count}
  Bytes data;                         // not aligned

  /// Aligned, if need be by copying. Only for a tensor with a dtype.
  Tensor plain() const;
};

using MllmTensors = std::map<std::string, MllmTensor>;

struct MllmIndex {
  bool has_shapes = false;
  MllmTensors tensors;
};

bool has_mllm_magic(std::string_view start);

/// Leaves out the bookkeeping of mllm's quantizer. Throws if any other tensor has a type that we cannot read.
MllmIndex parse_mllm_index(const Bytes& file);

/// Makes one weight of `module`'s integers and the scales and zero points that mllm's QNN quantizer stores beside
/// them, and removes all of those from the index.
Checkpoint::Entry take_qnn_weight(const std::string& module, MllmIndex& index, const Config& config);

}  // namespace hexlm
