#pragma once

#include <cstdint>

#include "base/matrix.hpp"

namespace hexlm {

/// A random rotation of any size, made of signed Hadamard transforms, so that it costs n log n.
/// It leaves the vector of ones in place, and so commutes with LayerNorm's centring as well as with its scaling.
class Rotation {
 public:
  Rotation(int size, uint32_t seed);

  /// Rotates each run of `size` values: every row of a matrix, or every head of every row.
  void apply(std::span<float> values) const;

 private:
  void mix(std::span<float> x) const;

  size_t size_;
  std::vector<float> signs_;
  std::vector<float> mirror_;  // the unit normal of the reflection that takes the mixed ones back
};

}  // namespace hexlm
