#pragma once

#include <arm_neon.h>

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// The vector traits, and all that DotProducts needs but `add_products`.
struct NeonVectors {
  using Floats = float32x4_t;
  using Ints = int32x4_t;
  using Words = uint32x4_t;
  using Shorts = uint16x8_t;
  using Bytes = uint8x16_t;
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 32;
  static constexpr int kPanelTiles = 1;
  static constexpr bool kUnsignedWeights = false;

  HEXLM_INLINE static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

  HEXLM_INLINE static Floats widen(const Half* source) { return vcvt_f32_f16(load<float16x4_t>(source)); }

  HEXLM_INLINE static Floats widen(const BFloat* source) {
    return bits_as<Floats>(vshll_n_u16(load<uint16x4_t>(source), 16));
  }

  HEXLM_INLINE static void narrow(Floats values, Half* target) { store(target, vcvt_f16_f32(values)); }

  HEXLM_INLINE static Bytes narrow(const Ints (&values)[4]) {
    return vuzp1q_u8(bits_as<Bytes>(vuzp1q_u16(bits_as<Shorts>(values[0]), bits_as<Shorts>(values[1]))),
                     bits_as<Bytes>(vuzp1q_u16(bits_as<Shorts>(values[2]), bits_as<Shorts>(values[3]))));
  }

  HEXLM_INLINE static int sum_block(const int8_t* values) { return vaddlvq_s8(load_inputs(values)); }

  HEXLM_INLINE static int8x16_t load_inputs(const int8_t* values) { return load<int8x16_t>(values); }

  HEXLM_INLINE static Ints block_offset(const InputGroup& x, int block) { return vdupq_n_s32(x.nibble_offsets[block]); }

  HEXLM_INLINE static Ints add_scaled(Ints total, Ints sums, Words scales) {
    return vmlaq_s32(total, sums, bits_as<Ints>(scales));
  }
};

}  // namespace
}  // namespace hexlm::cpu
