#pragma once

#include <cstddef>
#include <cstdint>

// What the HTP and its loader can take.
namespace hexlm {

/// With any other number of inputs, an LPBQ convolution gives wrong numbers.
inline constexpr int kConvInputMultiple = 32;

/// Past this, phones with HTP v79 and v81 are reported to add a mask wrongly.
inline constexpr size_t kMaxMaskBytes = size_t{1} << 20;
inline constexpr int kMaskElements = kMaxMaskBytes / sizeof(uint16_t);

/// Below this ratio of input scale * channel scale to output scale, a convolution gives wrong numbers.
inline constexpr float kLeastMultiplier = 6e-8;

inline constexpr int kMaxGraphsSharingWeights = 64;
inline constexpr int64_t kMaxGraphBytes = int64_t{2} << 30;
inline constexpr int64_t kMaxBinaryBytes = 3'500'000'000;
inline constexpr int64_t kMaxBufferBytes = 311'000'000;  // the largest shared buffer that is known to work

/// What the loader sets aside for one graph, and for those of all binaries. On x86-64, empty graphs load up to
/// 3,420 MiB; a tenth of that is left for what real ones add.
constexpr int loader_megabytes(int vtcm_megabytes) { return (vtcm_megabytes == 0 ? 8 : vtcm_megabytes) + 2; }
inline constexpr int kMaxLoaderMegabytes = 3072;

/// The addresses that one of the DSP's protection domains has for contexts and their buffers. A context lies in one
/// domain, and Qualcomm advises that it leave room there.
inline constexpr int64_t kDomainBytes = 3'750'000'000;
inline constexpr int64_t kMaxContextFootprint = 3'000'000'000;

}  // namespace hexlm
