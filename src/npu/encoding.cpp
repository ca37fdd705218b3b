#include "npu/encoding.hpp"

#include <cmath>
#include <cstdint>

namespace hexlm {
namespace {

// A value that was always zero still needs a scale, and one that its readers can divide by.
constexpr float kNarrowestRange = 1e-4F;

template <class Stored>
void store_as(const Encoding encoding, std::span<const float> values, float factor, Stored* stored) {
  for (size_t i = 0; i < values.size(); ++i) {
    stored[i] = static_cast<Stored>(static_cast<int>(encoding.snap_to_whole(values[i] * factor)) + encoding.zero);
  }
}

template <class Stored>
void load_as(const Stored* stored, int zero, float factor, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(stored[i] - zero) * factor;
}

}  // namespace

Encoding Encoding::covering(Range range, int bits) {
  range.include(0);
  Encoding encoding{bits};
  encoding.scale = std::max(range.high - range.low, kNarrowestRange) / static_cast<float>(encoding.top());
  encoding.zero = static_cast<int>(std::lround(-range.low / encoding.scale));
  return encoding;
}

Encoding Encoding::symmetric(float peak, int bits) {
  const int zero = 1 << (bits - 1);
  return {bits, std::max(peak, kNarrowestRange) / static_cast<float>(zero - 1), zero};
}

void Encoding::snap_reals(std::span<float> values) const {
  const Encoding own = *this;  // which the values cannot alias
  const float steps_per_unit = 1 / scale;
  if (is_fp16) {
    for (float& value : values) value = own.snap(value);
  } else {
    for (float& value : values) value = own.snap_to_whole(value * steps_per_unit);
  }
}

void Encoding::store(std::span<const float> values, float factor, std::byte* stored) const {
  if (is_fp16) {
    std::ranges::transform(values, reinterpret_cast<Half*>(stored),
                           [&](float value) { return to_half(value * factor); });
  } else if (bits == 8) {
    store_as(*this, values, factor, reinterpret_cast<uint8_t*>(stored));
  } else {
    store_as(*this, values, factor, reinterpret_cast<uint16_t*>(stored));
  }
}

void Encoding::load(const std::byte* stored, float factor, std::span<float> values) const {
  if (is_fp16) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = to_float(reinterpret_cast<const Half*>(stored)[i]) * factor;
  } else if (bits == 8) {
    load_as(reinterpret_cast<const uint8_t*>(stored), zero, factor, values);
  } else {
    load_as(reinterpret_cast<const uint16_t*>(stored), zero, factor, values);
  }
}

}  // namespace hexlm
