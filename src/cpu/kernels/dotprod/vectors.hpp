#pragma once

#include "cpu/kernels/neon/vectors.hpp"
#include "cpu/kernels/segment_attention.hpp"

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

/// Arm multiplies bytes four times as fast as shorts, so a run of wide inputs is kept as its low bytes and then its
/// high bytes, both signed.
struct SplitArithmetic : WideArithmetic<NeonVectors> {
  HEXLM_INLINE static void store_wide(int16_t* target, const Ints (&values)[kWidthStep / kLanes]) {
    HEXLM_UNROLL
    for (int run = 0; run < kWidthStep / kRun; ++run) {
      const int16x8_t whole = vuzp1q_s16(bits_as<int16x8_t>(values[2 * run]), bits_as<int16x8_t>(values[2 * run + 1]));
      store(target + run * kRun, vrshrn_high_n_s16(vmovn_s16(whole), whole, 8));
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
