#pragma once

#include <cstddef>
#include <span>

#include "base/half.hpp"
#include "graph/ops/op.hpp"

namespace hexlm {

/// A static, unsigned quantization: real = scale * (stored - zero). `stored - zero` is called steps.
/// Or kFp16Encoding, whose steps are the real values.
struct Encoding {
  int bits = 16;  // or 8
  float scale = 0;
  int zero = 0;
  bool is_fp16 = false;

  /// The finest encoding that holds the range, and 0 exactly.
  static Encoding covering(Range range, int bits = 16);
  static Encoding symmetric(float peak, int bits = 16);

  bool operator==(const Encoding&) const = default;

  size_t bytes() const { return bits / 8; }
  int top() const { return (1 << bits) - 1; }
  bool is_symmetric() const { return zero == 1 << (bits - 1); }
  Range range() const {
    constexpr float kLargestHalf = 65504;
    if (is_fp16) return {-kLargestHalf, kLargestHalf};
    return {static_cast<float>(-zero) * scale, static_cast<float>(top() - zero) * scale};
  }

  /// Rounds to the nearest steps that can be stored.
  float snap(float steps) const { return is_fp16 ? to_float(to_half(steps)) : snap_to_whole(steps); }

  /// Real values to such steps, in place.
  void snap_reals(std::span<float> values) const;

  /// Written so that loops over it vectorize.
  float snap_to_whole(float steps) const {
    constexpr float kDropsFraction = 0x1.8p23F;
    const float clamped = std::min(std::max(static_cast<float>(-zero), steps), static_cast<float>(top() - zero));
    return clamped + kDropsFraction - kDropsFraction;
  }

  /// `values * factor`, taken as steps, to their stored form.
  void store(std::span<const float> values, float factor, std::byte* stored) const;

  /// The stored form to `steps * factor`.
  void load(const std::byte* stored, float factor, std::span<float> values) const;

  void encode(std::span<const float> reals, std::byte* stored) const { store(reals, 1 / scale, stored); }
  void decode(const std::byte* stored, std::span<float> reals) const { load(stored, scale, reals); }
};

/// Floats of 16 bits, which hold small values beside huge ones. Few of the HTP's ops are fast with them.
inline constexpr Encoding kFp16Encoding = {.scale = 1, .is_fp16 = true};

}  // namespace hexlm
