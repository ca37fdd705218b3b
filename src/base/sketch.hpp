#pragma once

#include <span>
#include <vector>

namespace hexlm {

/// Many numbers folded into a few, each with a random sign. That keeps lengths and distances, to about one part in the
/// square root of the sketch's size. Packages hold sketches, so the folding must never change.
using Sketch = std::vector<float>;

Sketch make_sketch(std::span<const float> values, int size);

/// As a share of the expected one's length. Infinite where there is no number.
double relative_distance(std::span<const float> found, std::span<const float> expected);

}  // namespace hexlm
