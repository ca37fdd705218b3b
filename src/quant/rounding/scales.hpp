#pragma once

#include <algorithm>

#include "graph/ops.hpp"
#include "graph/weight.hpp"

// What all rounding methods have in common.
namespace hexlm {

inline constexpr float kTopBlockScale = 16;

/// The largest integer of a format, whose lowest is one further from zero.
constexpr float top_integer(int block) { return block == 0 ? 127 : 7; }

/// Written so that loops over it vectorize.
inline float round_to_integer(float value, float top) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return std::min(std::max(-top - 1, value), top) + kDropsFraction - kDropsFraction;
}

/// The step at which the integers just hold the values.
float step_to_hold(std::span<const float> values, float top);

/// A matrix of zeros, with the channel scales that `headroom` times the weight's values need.
IntegerMatrix start_rounding(const Weight& weight, WeightFormat format, float headroom = 1);

/// Gives the HTP no channel scale that it would get wrong: a channel of zeros takes the largest scale of the others.
void lift_dead_channels(IntegerMatrix& matrix);

}  // namespace hexlm
