#pragma once

#include "npu/soc.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// With any other number of inputs, an LPBQ convolution gives wrong numbers.
inline constexpr int kConvInputMultiple = 32;

/// Past this, phones with HTP v79 and v81 are reported to add a mask wrongly.
inline constexpr size_t kMaxMaskBytes = size_t{1} << 20;

/// Below this ratio of input scale * channel scale to output scale, a convolution gives wrong numbers.
inline constexpr float kLeastMultiplier = 6e-8;

inline constexpr int kMaxGraphsSharingWeights = 64;
inline constexpr int64_t kMaxGraphBytes = int64_t{2} << 30;
inline constexpr int64_t kMaxContextBytes = 3'500'000'000;
inline constexpr int64_t kMaxBufferBytes = 311'000'000;  // the largest shared buffer that is known to work

/// Throws, naming the layer and the rule, for whatever the HTP refuses, crashes on, or silently gets wrong.
/// The formats rule out more: a Weight cannot have another block size, block count, layout or range of integers.
void check_rules(const std::vector<StaticGraph>& graphs, const std::vector<Weight>& weights, const Soc& soc,
                 bool share_weights);

}  // namespace hexlm
