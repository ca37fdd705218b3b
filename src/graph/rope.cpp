#include "graph/rope.hpp"

#include <cmath>

namespace hexlm {

void RopeSpec::angles(const Position& position, int sequence_length, std::span<float> cos, std::span<float> sin) const {
  const bool long_form = is_long(sequence_length);
  const std::vector<float>& steps = long_form ? long_frequencies : frequencies;
  const float length = long_form ? long_magnitude : magnitude;
  for (int pair = 0; pair < pairs(); ++pair) {
    // In f32, as the models were trained: a more exact angle would be further from theirs at high positions.
    const float angle = static_cast<float>(position[axes.empty() ? 0 : axes[pair]]) * steps[pair];
    cos[pair] = std::cos(angle) * length;
    sin[pair] = std::sin(angle) * length;
  }
}

}  // namespace hexlm
