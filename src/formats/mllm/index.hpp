#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/tensor.hpp"
#include "formats/mllm/ggml_blocks.hpp"

namespace hexlm {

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

}  // namespace hexlm
