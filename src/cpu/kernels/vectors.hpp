#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cpu/kernels/kernels.hpp"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define HEXLM_UNROLL _Pragma("GCC unroll 32")
#define HEXLM_KEEP_ROLLED _Pragma("GCC unroll 1")
#define HEXLM_INLINE [[gnu::always_inline]] inline

// The shared kernels are written over a traits type V, with the compiler's vector operators and these members:
//
//     Floats, Ints, Words, Shorts, Bytes    a register of float, int32_t, uint32_t, uint16_t and uint8_t
//     kLanes, kRegisters                    the floats in a register, and how many registers there are
//     fma(a, b, c)                          a * b + c, rounded once
//     widen(const Half*), widen(const BFloat*), narrow(Floats, Half*)
//     sum_block(const int8_t*)              the sum of kSmallBlock values
//     narrow(const Ints (&)[4])             to Bytes, in order; the values fit int8
namespace hexlm::cpu {
namespace {

constexpr int lesser(int a, int b) { return a < b ? a : b; }
constexpr int greater(int a, int b) { return a > b ? a : b; }

template <class To, class From>
HEXLM_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector>
HEXLM_INLINE Vector load(const void* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Vector>
HEXLM_INLINE void store(void* target, Vector vector) {
  std::memcpy(target, &vector, sizeof vector);
}

/// Makes later code load its operands again. Left alone, the compiler would keep them, and spill them.
HEXLM_INLINE void forget_loads() { asm("" ::: "memory"); }

/// The 32-bit lanes of a vector.
template <class Vector>
constexpr int kLanesOf = sizeof(Vector) / sizeof(float);

/// Touches no more than `count` lanes of memory. The other lanes are zero.
template <class Vector>
HEXLM_INLINE Vector load_first(const void* source, int count) {
  if (count >= kLanesOf<Vector>) [[likely]]
    return load<Vector>(source);
  float lanes[kLanesOf<Vector>] = {};
  std::memcpy(lanes, source, count * sizeof(float));
  return load<Vector>(lanes);
}

template <class Vector>
HEXLM_INLINE void store_first(void* target, Vector vector, int count) {
  if (count >= kLanesOf<Vector>) [[likely]]
    return store(target, vector);
  float lanes[kLanesOf<Vector>];
  store(lanes, vector);
  std::memcpy(target, lanes, count * sizeof(float));
}

/// Subtracting zero changes no value, not even -0, so the compiler keeps only the broadcast.
template <class Vector, class Scalar>
HEXLM_INLINE Vector splat(Scalar value) {
  return value - Vector{};
}

template <class Vector>
HEXLM_INLINE Vector higher(Vector a, Vector b) {
  return a > b ? a : b;
}

template <class Vector>
HEXLM_INLINE Vector lower(Vector a, Vector b) {
  return a < b ? a : b;
}

/// Sees `a` and `b` as rows of 2 x 2 matrices whose elements have kSize lanes, and transposes each.
template <int kSize, class Vector, size_t... kLane>
HEXLM_INLINE void exchange(Vector& a, Vector& b, std::index_sequence<kLane...> /*lanes*/) {
  constexpr int kCount = sizeof...(kLane);
  const Vector first = __builtin_shufflevector(a, b, ((kLane & kSize) != 0 ? kCount + kLane - kSize : kLane)...);
  b = __builtin_shufflevector(a, b, ((kLane & kSize) != 0 ? kCount + kLane : kLane + kSize)...);
  a = first;
}

template <class Vector, int kSize = kLanesOf<Vector> / 2>
HEXLM_INLINE void transpose(Vector* rows) {
  HEXLM_UNROLL
  for (int row = 0; row < kLanesOf<Vector>; ++row) {
    if ((row & kSize) == 0) exchange<kSize>(rows[row], rows[row | kSize], std::make_index_sequence<kLanesOf<Vector>>());
  }
  if constexpr (kSize > 1) transpose<Vector, kSize / 2>(rows);
}

/// Combines the upper half of the lanes with the lower half, until one is left.
template <class Vector, int kSize = kLanesOf<Vector> / 2, class Combine>
HEXLM_INLINE auto fold(Vector vector, Combine combine) {
  if constexpr (kSize == 0) {
    return vector[0];
  } else {
    Vector upper = vector;
    exchange<kSize>(vector, upper, std::make_index_sequence<kLanesOf<Vector>>());
    return fold<Vector, kSize / 2>(combine(vector, upper), combine);
  }
}

template <class Vector>
HEXLM_INLINE auto highest_lane(Vector vector) {
  return fold(vector, [](Vector a, Vector b) { return higher(a, b); });
}

/// The sum of `term(i)`, a vector for the elements from i on, over i < count.
/// It keeps 16 partial sums however wide a register is, and so rounds alike on every instruction set.
template <class V, class Term>
HEXLM_INLINE float sum_over(int count, Term term) {
  using Floats = typename V::Floats;
  constexpr int kParts = kWidthStep / V::kLanes;
  Floats sums[kParts] = {};
  for (int start = 0; start < count; start += kWidthStep) {
    HEXLM_UNROLL
    for (int part = 0; part < kParts; ++part) {
      if (start + part * V::kLanes < count) sums[part] += term(start + part * V::kLanes);
    }
  }
  for (int half = kParts / 2; half > 0; half /= 2) {
    for (int part = 0; part < half; ++part) sums[part] += sums[part + half];
  }
  return fold(sums[0], [](Floats a, Floats b) { return a + b; });
}

/// Calls `body(i)` for the elements from i on. `count` is a multiple of kWidthStep.
template <class V, class Body>
HEXLM_INLINE void for_each_vector(int count, Body body) {
  for (int start = 0; start < count; start += kWidthStep) {
    HEXLM_UNROLL
    for (int lane = 0; lane < kWidthStep; lane += V::kLanes) body(start + lane);
  }
}

/// The highest lane of `lowest` and of those vectors `term(i)`.
template <class V, class Vector, class Term>
HEXLM_INLINE auto highest_over(int count, Vector lowest, Term term) {
  for_each_vector<V>(count, [&](int i) { lowest = higher(lowest, term(i)); });
  return highest_lane(lowest);
}

template <class V, class T>
HEXLM_INLINE typename V::Floats load_floats(const T* source) {
  if constexpr (std::is_same_v<T, float>) {
    return load<typename V::Floats>(source);
  } else {
    return V::widen(source);
  }
}

template <class V>
HEXLM_INLINE typename V::Floats to_floats(typename V::Ints ints) {
  return __builtin_convertvector(ints, typename V::Floats);
}

/// Adding this rounds a small float to the nearest integer, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// x * factor, to the nearest integer.
template <class V>
HEXLM_INLINE typename V::Ints round_product(typename V::Floats x, typename V::Floats factor) {
  const auto shifted = bits_as<typename V::Words>(V::fma(x, factor, splat<typename V::Floats>(kRounder)));
  return bits_as<typename V::Ints>(shifted - bits_as<uint32_t>(kRounder));
}

/// The largest magnitude. They compare as integers, and that way a NaN wins.
template <class V>
HEXLM_INLINE float peak_of(const float* x, int count) {
  using Ints = typename V::Ints;
  return bits_as<float>(highest_over<V>(count, Ints{}, [=](int i) { return load<Ints>(x + i) & INT32_MAX; }));
}

/// e^x, to about 2 ulp. Below -64 it is 0, so that products with it do not become subnormal, which is slow.
template <class V>
HEXLM_INLINE typename V::Floats exponential(typename V::Floats x) {
  using Floats = typename V::Floats;
  using Words = typename V::Words;
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLn2High = 0x1.62e43p-1F;
  constexpr float kLn2Low = -0x1.05c61p-29F;
  constexpr float kTaylor[] = {1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
  x = lower(splat<Floats>(88.F), x);  // the result stays finite
  const Floats rounded = V::fma(x, splat<Floats>(kLog2E), splat<Floats>(kRounder + 127));
  const Floats twos = rounded - (kRounder + 127);
  const Floats rest = V::fma(twos, splat<Floats>(-kLn2Low), V::fma(twos, splat<Floats>(-kLn2High), x));
  auto series = splat<Floats>(1.F / 720);
  HEXLM_UNROLL
  for (const float coefficient : kTaylor) series = V::fma(series, rest, splat<Floats>(coefficient));
  return x < -64.F ? Floats{} : series * bits_as<Floats>(bits_as<Words>(rounded) << 23);
}

/// 2^x to 3 parts in a million, for x from -126 to 0.
template <class V>
HEXLM_INLINE typename V::Floats rough_power_of_two(typename V::Floats x) {
  using Floats = typename V::Floats;
  constexpr float kMinimax[] = {0.0559064F, 0.2402410F, 0.6931242F, 1};
  const Floats rounded = x + (kRounder + 127);
  const Floats rest = x - (rounded - (kRounder + 127));
  auto series = splat<Floats>(0.0095829F);
  HEXLM_UNROLL
  for (const float coefficient : kMinimax) series = V::fma(series, rest, splat<Floats>(coefficient));
  return series * bits_as<Floats>(bits_as<typename V::Words>(rounded) << 23);
}

/// The places in memory that a core reads from by turns. A Zen 3, which has only AVX2, is fastest with four; a Zen 5
/// is far faster with two.
template <class V>
constexpr int kMemoryStreams = V::kLanes == 16 ? 2 : 4;

}  // namespace
}  // namespace hexlm::cpu
