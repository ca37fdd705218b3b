#pragma once

#include "cpu/kernels/delta_rule.hpp"
#include "cpu/kernels/elementwise.hpp"
#include "cpu/kernels/float_product.hpp"
#include "cpu/kernels/peaks.hpp"
#include "cpu/kernels/segment_attention.hpp"

namespace hexlm::cpu {
namespace {

template <class V>
constexpr FloatKernels float_kernels() {
  return {.multiply = FloatMultiplier<V>::multiply,
          .attend = attend_in_floats<V>,
          .advance_strip = advance_strip<V>,
          .add = Elementwise<V>::add,
          .add_product = Elementwise<V>::add_product,
          .mix = Elementwise<V>::mix,
          .gate = Elementwise<V>::gate,
          .rms_norm = Elementwise<V>::rms_norm,
          .layer_norm = Elementwise<V>::layer_norm,
          .rotate = Elementwise<V>::rotate,
          .to_halves = Elementwise<V>::to_halves,
          .spin = spin_floats<V>,
          .read = read_through<V>};
}

}  // namespace
}  // namespace hexlm::cpu
