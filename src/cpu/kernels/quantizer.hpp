#pragma once

#include <cstring>

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// Makes InputGroups. `Isa::arrange(group)` gets the values in their own order, and may reorder them.
template <class Isa>
class Quantizer {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;

 public:
  static void quantize(const float* x, int count, InputGroup* out) { by_groups<float, quantize_group>(x, count, out); }

  static void group_integers(const int8_t* x, int count, InputGroup* out) {
    by_groups<int8_t, copy_group>(x, count, out);
  }

 private:
  template <class T, void (*kFill)(const T*, InputGroup&)>
  static void by_groups(const T* x, int count, InputGroup* out) {
    for (; count >= kGroup; count -= kGroup, x += kGroup) kFill(x, *out++);
    if (count == 0) return;
    T padded[kGroup] = {};
    std::memcpy(padded, x, count * sizeof(T));
    kFill(padded, *out);
  }

  static void quantize_group(const float* x, InputGroup& group) {
    const float peak = peak_of<Isa>(x, kGroup);  // a NaN reaches the output through the scale
    constexpr float kSmallestPeak = 0x1p-120F;   // 127 over it is still finite
    const auto factor = splat<Floats>(peak >= kSmallestPeak ? 127 / peak : 0);
    HEXLM_UNROLL
    for (int first = 0; first < kGroup; first += 4 * Isa::kLanes) {
      Ints rounded[4];
      HEXLM_UNROLL
      for (int i = 0; i < 4; ++i) rounded[i] = round_product<Isa>(load<Floats>(x + first + i * Isa::kLanes), factor);
      store(group.values + first, Isa::narrow(rounded));
    }
    finish(group, peak / 127);
  }

  static void copy_group(const int8_t* x, InputGroup& group) {
    std::memcpy(group.values, x, kGroup);
    finish(group, 1);
  }

  HEXLM_INLINE static void finish(InputGroup& group, float scale) {
    int total = 0;
    HEXLM_UNROLL
    for (int block = 0; block < kGroup / kSmallBlock; ++block) {
      const int sum = Isa::sum_block(group.values + block * kSmallBlock);
      group.nibble_offsets[block] = static_cast<int16_t>(-8 * sum);
      total += sum;
    }
    group.byte_offset = -128 * total;
    group.scale = scale;
    Isa::arrange(group);
  }
};

}  // namespace
}  // namespace hexlm::cpu
