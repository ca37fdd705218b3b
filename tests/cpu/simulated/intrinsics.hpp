#pragma once

// Comes before a kernel's source, and turns the intrinsics that AVX2 lacks into SIMDe's portable definitions.
#pragma GCC system_header

#define SIMDE_NO_INLINE

#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/packs.h>

#define __m512i simde__m512i
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16
#define _mm512_packs_epi16 simde_mm512_packs_epi16
#define _mm512_packs_epi32 simde_mm512_packs_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps

// The kernels pin vectors to registers, and AVX2 has none of 64 bytes.
#define asm(...)

// SIMDe 0.7 lacks these four, which the kernels use with a full mask.
namespace simulated {

template <class Result, class Component, class Whole, class Convert>
static Result by_halves(Whole whole, Convert convert) {
  Component parts[2];
  __builtin_memcpy(parts, &whole, sizeof whole);
  const decltype(convert(parts[0])) converted[2] = {convert(parts[0]), convert(parts[1])};
  return __builtin_bit_cast(Result, converted);
}

}  // namespace simulated

#undef _mm512_maskz_cvtps_ph
#define _mm512_maskz_cvtph_ps(all, x) \
  simulated::by_halves<simde__m512, __m128i>((void(all), x), [](__m128i half) { return _mm256_cvtph_ps(half); })
#define _mm512_maskz_cvtepu16_epi32(all, x) \
  simulated::by_halves<simde__m512i, __m128i>((void(all), x), [](__m128i half) { return _mm256_cvtepu16_epi32(half); })
#define _mm512_maskz_cvtepi8_epi16(all, x) \
  simulated::by_halves<simde__m512i, __m128i>((void(all), x), [](__m128i half) { return _mm256_cvtepi8_epi16(half); })
#define _mm512_maskz_cvtps_ph(all, x, rounding) \
  simulated::by_halves<__m256i, __m256>((void(all), x), [](__m256 half) { return _mm256_cvtps_ph(half, rounding); })
