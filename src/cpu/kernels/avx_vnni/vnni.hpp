#pragma once

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// What DotProducts needs, from the `dpbusd` and `dpwssd` of either width.
template <class V>
struct Vnni : V {
  using Ints = typename V::Ints;
  using Words = typename V::Words;
  static constexpr bool kUnsignedWeights = true;

  /// A broadcast from memory is only a load, so inputs stay there.
  HEXLM_INLINE static const int8_t* load_inputs(const int8_t* values) { return values; }

  HEXLM_INLINE static Ints add_products(Ints sums, Words weights, const int8_t* inputs, int quad) {
    return V::dpbusd(sums, weights, splat<Words>(load<uint32_t>(inputs + 4 * quad)));
  }

  /// Brings the next two bytes along in the high half, which `add_scaled` multiplies by zero.
  HEXLM_INLINE static Ints block_offset(const InputGroup& x, int block) {
    const auto* offsets = reinterpret_cast<const std::byte*>(&x) + offsetof(InputGroup, nibble_offsets);
    return splat<Ints>(load<int32_t>(offsets + block * sizeof(int16_t)));
  }

  HEXLM_INLINE static Ints add_scaled(Ints total, Ints sums, Words scales) { return V::dpwssd(total, sums, scales); }
};

}  // namespace
}  // namespace hexlm::cpu
