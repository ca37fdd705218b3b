#pragma once

#include <cstring>

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

template <class V>
class Elementwise {
  using Floats = typename V::Floats;

 public:
  static void add(const float* a, const float* b, int count, float* out) {
    map(
        count, out, [](Floats left, Floats right) { return left + right; }, a, b);
  }

  static void add_product(const float* a, const float* b, int count, float* sums) {
    map(
        count, sums, [](Floats left, Floats right, Floats sum) { return V::fma(left, right, sum); }, a, b, sums);
  }

  static void mix(const float* a, float a_share, const float* b, float b_share, int count, float* out) {
    map(
        count, out, [&](Floats left, Floats right) { return left * a_share + right * b_share; }, a, b);
  }

  static void gate(Nonlinearity nonlinearity, const float* gates, const float* ups, int count, float* out) {
    const auto apply = [&](auto function) {
      if (ups == nullptr) return map(count, out, function, gates);
      map(
          count, out, [&](Floats x, Floats up) { return function(x) * up; }, gates, ups);
    };
    switch (nonlinearity) {
      case Nonlinearity::Silu: return apply([](Floats x) { return times_sigmoid(x, x); });
      case Nonlinearity::Gelu: return apply([](Floats x) { return x * normal_cdf(x); });
      case Nonlinearity::GeluTanh: return apply([](Floats x) { return gelu_tanh(x); });
      case Nonlinearity::QuickGelu: return apply([](Floats x) { return times_sigmoid(x, kQuickGeluSlope * x); });
      case Nonlinearity::Identity: return apply([](Floats x) { return x; });
      case Nonlinearity::Sigmoid: return apply([](Floats x) { return times_sigmoid(splat<Floats>(1.F), x); });
    }
  }

  static void rms_norm(const float* x, const float* gain, float epsilon, int count, float* out) {
    const float squares = sum_over<V>(count, [&](int i) {
      const auto value = load_first<Floats>(x + i, count - i);
      return value * value;
    });
    const float factor = 1 / __builtin_sqrtf(squares / count + epsilon);
    if (gain == nullptr)
      return map(
          count, out, [&](Floats value) { return value * factor; }, x);
    map(
        count, out, [&](Floats value, Floats weight) { return value * factor * weight; }, x, gain);
  }

  static void layer_norm(const float* x, const float* gain, const float* bias, float epsilon, int count, float* out) {
    const float mean = sum_over<V>(count, [&](int i) { return load_first<Floats>(x + i, count - i); }) / count;
    map(
        count, out, [&](Floats value) { return value - mean; }, x);
    rms_norm(out, gain, epsilon, count, out);
    if (bias != nullptr) add(out, bias, count, out);
  }

  static void rotate(const float* x, const float* cos, const float* sin, int pairs, float* out) {
    for (int i = 0; i < pairs; i += V::kLanes) {
      const int left = pairs - i;
      const auto real = load_first<Floats>(x + i, left);
      const auto imaginary = load_first<Floats>(x + pairs + i, left);
      const auto c = load_first<Floats>(cos + i, left);
      const auto s = load_first<Floats>(sin + i, left);
      store_first(out + i, real * c - imaginary * s, left);
      store_first(out + pairs + i, imaginary * c + real * s, left);
    }
  }

  static void to_halves(const float* x, int count, Half* out) {
    const auto largest = splat<Floats>(65504.F);
    for (int i = 0; i < count; i += V::kLanes) {
      const Floats value = higher(-largest, lower(largest, load_first<Floats>(x + i, count - i)));
      if (count - i >= V::kLanes) {
        V::narrow(value, out + i);
      } else {
        Half last[V::kLanes];
        V::narrow(value, last);
        std::memcpy(out + i, last, (count - i) * sizeof(Half));
      }
    }
  }

 private:
  template <class Function, class... Inputs>
  HEXLM_INLINE static void map(int count, float* out, Function function, Inputs... inputs) {
    int i = 0;
    for (; i + V::kLanes <= count; i += V::kLanes) store(out + i, function(load<Floats>(inputs + i)...));
    if (i < count) store_first(out + i, function(load_first<Floats>(inputs + i, count - i)...), count - i);
  }

  HEXLM_INLINE static Floats times_sigmoid(Floats x, Floats argument) { return x / (1.F + exponential<V>(-argument)); }

  /// (1 + tanh(y)) / 2 is the sigmoid of 2y.
  HEXLM_INLINE static Floats gelu_tanh(Floats x) {
    constexpr float kTwiceRootOfTwoOverPi = 1.59576912F;
    return times_sigmoid(x, kTwiceRootOfTwoOverPi * (x + 0.044715F * x * x * x));
  }

  /// By Abramowitz and Stegun's formula 7.1.26 for erf, which is off by at most 1.5e-7.
  HEXLM_INLINE static Floats normal_cdf(Floats x) {
    constexpr float kCoefficients[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    const Floats z = higher(x, -x) * 0.70710678F;
    const Floats t = 1.F / (1.F + 0.3275911F * z);
    auto series = splat<Floats>(1.061405429F);
    HEXLM_UNROLL
    for (const float coefficient : kCoefficients) series = V::fma(series, t, splat<Floats>(coefficient));
    const Floats tail = 0.5F * series * t * exponential<V>(-z * z);
    return x < 0.F ? tail : 1.F - tail;
  }
};

}  // namespace
}  // namespace hexlm::cpu
