#pragma once

#include <span>
#include <vector>

#include "base/fields.hpp"
#include "base/token.hpp"

namespace hexlm {

/// Rotary positions, with every kind of scaling already worked into the frequencies.
/// Channel i of a head turns with channel i + pairs(); channels from 2 * pairs() on pass through.
struct RopeSpec {
  std::vector<float> frequencies;  // radians for each step of position
  float magnitude = 1;             // multiplies cos and sin
  std::vector<int> axes;           // for each frequency, its axis of Position; empty for the first

  // LongRoPE: a sequence of more than `long_after` rows uses these instead, for all its rows.
  int long_after = 0;
  std::vector<float> long_frequencies;
  float long_magnitude = 1;
  HEXLM_FIELDS(frequencies, magnitude, axes, long_after, long_frequencies, long_magnitude)

  int pairs() const { return static_cast<int>(frequencies.size()); }
  bool is_long(int sequence_length) const { return long_after > 0 && sequence_length > long_after; }

  /// Writes pairs() cosines and sines.
  void angles(const Position& position, int sequence_length, std::span<float> cos, std::span<float> sin) const;
};

}  // namespace hexlm
