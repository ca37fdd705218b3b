#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"

// What the readers of safetensors and .mllm files share.
namespace hexlm {

/// Refuses by name the things that are often found in place of a file of weights: a Git LFS pointer, a web page,
/// a file in another format.
void refuse_impostor(const Bytes& file, std::string_view source);

/// `data` itself, or a copy if it is misaligned for `dtype`.
Bytes aligned_for(DType dtype, const Bytes& data);

/// Where a file's index says that a tensor lies.
struct Extent {
  uint64_t begin = 0;
  uint64_t size = 0;
  std::string name;
};

/// Throws if an extent passes the end of the file, or if two overlap.
void check_extents(std::vector<Extent> extents, uint64_t file_size);

}  // namespace hexlm
