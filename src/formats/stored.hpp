#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"

// What the readers of safetensors and .mllm files share.
namespace hexlm {

// What a file of weights may claim. Each is far above any real model, and keeps the refusal of a damaged file quick.

/// The largest mixtures of experts have about 140,000 tensors, spread over many files.
inline constexpr size_t kMaxTensorsPerFile = 250'000;

/// The room in an .mllm descriptor. A video model's patch embedding has 5 dimensions.
inline constexpr size_t kMaxTensorRank = 16;

/// The limit of the safetensors library.
inline constexpr size_t kMaxHeaderBytes = 100'000'000;

inline constexpr size_t kMaxTensorNameBytes = 1024;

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
