#pragma once

#include "cpu/kernels/avx2/vectors.hpp"

namespace hexlm::cpu {
namespace {

struct Avx512Vectors {
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = int32_t;
  using Words [[gnu::vector_size(64)]] = uint32_t;
  using Shorts [[gnu::vector_size(64)]] = uint16_t;
  using Bytes [[gnu::vector_size(64)]] = uint8_t;
  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;

  // GCC 12 warns of an undefined operand inside some plain intrinsics. A full mask gives the same instruction.
  static constexpr uint16_t kAll = 0xFFFF;

  template <class Vector>
  HEXLM_INLINE static __m512i raw(Vector vector) {
    return bits_as<__m512i>(vector);
  }

  HEXLM_INLINE static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

  HEXLM_INLINE static Floats widen(const Half* source) { return _mm512_maskz_cvtph_ps(kAll, load<__m256i>(source)); }

  HEXLM_INLINE static Floats widen(const BFloat* source) {
    return bits_as<Floats>(bits_as<Words>(_mm512_maskz_cvtepu16_epi32(kAll, load<__m256i>(source))) << 16);
  }

  HEXLM_INLINE static Words widen_pairs(const int8_t* source) {
    return bits_as<Words>(_mm512_maskz_cvtepi8_epi16(UINT32_MAX, load<__m256i>(source)));
  }

  HEXLM_INLINE static void narrow(Floats values, Half* target) {
    store(target, _mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT));
  }

  HEXLM_INLINE static Bytes narrow(const Ints (&values)[4]) {
    const auto by_quarters = bits_as<Words>(_mm512_packs_epi16(_mm512_packs_epi32(raw(values[0]), raw(values[1])),
                                                               _mm512_packs_epi32(raw(values[2]), raw(values[3]))));
    return bits_as<Bytes>(
        __builtin_shufflevector(by_quarters, by_quarters, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  }

  HEXLM_INLINE static void store_wide(int16_t* target, const Ints (&values)[1]) {
    store(target, __builtin_convertvector(values[0], Avx2Vectors::Shorts));
  }

  HEXLM_INLINE static int sum_block(const int8_t* values) { return Avx2Vectors::sum_block(values); }
};

}  // namespace
}  // namespace hexlm::cpu
