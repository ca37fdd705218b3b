#include "base/sketch.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

namespace hexlm {

Sketch make_sketch(std::span<const float> values, int size) {
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the standard fixes its numbers
  std::vector<double> sums(size);
  for (const float value : values) {
    const uint64_t draw = random() >> 8;
    sums[(draw >> 1) % size] += (draw & 1) != 0 ? value : -value;
  }
  return {sums.begin(), sums.end()};
}

double relative_distance(std::span<const float> found, std::span<const float> expected) {
  double difference = 0;
  double length = std::numeric_limits<float>::min();
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(found[i] - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::sqrt(difference / length);
}

}  // namespace hexlm
