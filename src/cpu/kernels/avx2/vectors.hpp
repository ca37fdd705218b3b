#pragma once

#include <immintrin.h>

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

struct Avx2Vectors {
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int32_t;
  using Words [[gnu::vector_size(32)]] = uint32_t;
  using Shorts [[gnu::vector_size(32)]] = uint16_t;
  using Bytes [[gnu::vector_size(32)]] = uint8_t;
  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;

  template <class Vector>
  HEXLM_INLINE static __m256i raw(Vector vector) {
    return bits_as<__m256i>(vector);
  }

  HEXLM_INLINE static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

  HEXLM_INLINE static Floats widen(const Half* source) { return _mm256_cvtph_ps(load<__m128i>(source)); }

  HEXLM_INLINE static Floats widen(const BFloat* source) {
    return bits_as<Floats>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(source)), 16));
  }

  HEXLM_INLINE static Words widen_pairs(const int8_t* source) {
    return bits_as<Words>(_mm256_cvtepi8_epi16(load<__m128i>(source)));
  }

  HEXLM_INLINE static void narrow(Floats values, Half* target) {
    store(target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }

  HEXLM_INLINE static Bytes narrow(const Ints (&values)[4]) {
    const __m256i by_halves = _mm256_packs_epi16(_mm256_packs_epi32(raw(values[0]), raw(values[1])),
                                                 _mm256_packs_epi32(raw(values[2]), raw(values[3])));
    return bits_as<Bytes>(_mm256_permutevar8x32_epi32(by_halves, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  HEXLM_INLINE static void store_wide(int16_t* target, const Ints (&values)[2]) {
    store(target, _mm256_permute4x64_epi64(_mm256_packs_epi32(raw(values[0]), raw(values[1])), 0b11'01'10'00));
  }

  /// psadbw adds up unsigned bytes, so each is first raised by 128.
  HEXLM_INLINE static int sum_block(const int8_t* values) {
    const __m128i halves = _mm_sad_epu8(load<__m128i>(values) ^ _mm_set1_epi8(-128), _mm_setzero_si128());
    return static_cast<int>(halves[0] + halves[1]) - 128 * kSmallBlock;
  }
};

}  // namespace
}  // namespace hexlm::cpu
