#pragma once

#include "cpu/kernels/neon/vectors.hpp"

namespace hexlm::cpu {
namespace {

struct DotprodVectors : NeonVectors {
  static constexpr int kTileRows = 4;  // 16 accumulators, 4 weights and 4 inputs

  /// The lane has to be a literal. Once the caller's loop is unrolled, only one case is left.
  HEXLM_INLINE static Ints add_products(Ints sums, Words weights, int8x16_t inputs, int quad) {
    const auto bytes = bits_as<int8x16_t>(weights);
    switch (quad) {
      case 0: return vdotq_laneq_s32(sums, bytes, inputs, 0);
      case 1: return vdotq_laneq_s32(sums, bytes, inputs, 1);
      case 2: return vdotq_laneq_s32(sums, bytes, inputs, 2);
      default: return vdotq_laneq_s32(sums, bytes, inputs, 3);
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
