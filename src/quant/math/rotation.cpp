#include "quant/math/algebra.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "graph/ops/hadamard.hpp"

namespace hexlm {
namespace {

constexpr size_t kRounds = 4;

}  // namespace

Rotation::Rotation(int size, uint32_t seed) : size_(size), signs_(kRounds * std::bit_floor(size_)), mirror_(size, 1) {
  std::mt19937 random(seed);
  const float unit = 1 / std::sqrt(static_cast<float>(std::bit_floor(size_)));
  for (float& sign : signs_) sign = random() % 2 == 0 ? unit : -unit;
  mix(mirror_);
  for (float& value : mirror_) value -= 1;
  const double length = std::sqrt(std::inner_product(mirror_.begin(), mirror_.end(), mirror_.begin(), 0.0));
  for (float& value : mirror_) value = length < 1e-3 ? 0 : static_cast<float>(value / length);
}

/// Each round transforms as many values as a power of two allows, and then deals the odd places after the even ones.
void Rotation::mix(std::span<float> x) const {
  const size_t width = std::bit_floor(size_);
  std::vector<float> dealt(size_);
  for (size_t round = 0; round < kRounds; ++round) {
    const std::span part = round % 2 == 0 ? x.first(width) : x.last(width);
    for (size_t i = 0; i < width; ++i) part[i] *= signs_[round * width + i];
    Hadamard::butterflies(part, width);
    if (round % 2 == 0) continue;
    for (size_t i = 0; i < size_; ++i) dealt[i / 2 + i % 2 * ((size_ + 1) / 2)] = x[i];
    std::copy(dealt.begin(), dealt.end(), x.begin());
  }
}

void Rotation::apply(std::span<float> values) const {
  for (size_t first = 0; first < values.size(); first += size_) {
    const std::span x = values.subspan(first, size_);
    mix(x);
    const auto twice = static_cast<float>(2 * std::inner_product(x.begin(), x.end(), mirror_.begin(), 0.0));
    for (size_t i = 0; i < size_; ++i) x[i] -= twice * mirror_[i];
  }
}

}  // namespace hexlm
