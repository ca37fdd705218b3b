#pragma once

#include <cstddef>

// What a file of weights may claim. Each is far above any real model, and keeps the refusal of a damaged file quick.
namespace hexlm {

/// The largest mixtures of experts have about 140,000 tensors, spread over many files.
inline constexpr size_t kMaxTensorsPerFile = 250'000;

/// The room in an .mllm descriptor. A video model's patch embedding has 5 dimensions.
inline constexpr size_t kMaxTensorRank = 16;

/// The limit of the safetensors library.
inline constexpr size_t kMaxHeaderBytes = 100'000'000;

inline constexpr size_t kMaxTensorNameBytes = 1024;

}  // namespace hexlm
