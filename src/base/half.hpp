#pragma once

#include <bit>
#include <cstdint>

namespace hexlm {

/// IEEE binary16, as storage.
struct Half {
  uint16_t bits;
};

/// The upper half of a float, as storage.
struct BFloat {
  uint16_t bits;
};

inline float to_float(float value) { return value; }

inline float to_float(double value) { return static_cast<float>(value); }

inline float to_float(BFloat value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

inline float to_float(Half value) {
  const uint32_t sign = uint32_t{value.bits & 0x8000U} << 16;
  const uint32_t shifted = uint32_t{value.bits & 0x7FFFU} << 13;
  if (shifted >= 0x0F800000) return std::bit_cast<float>(sign | shifted | 0x7F800000);
  // The multiplication moves the exponent's bias from 15 to 127, and normalizes subnormals.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F));
}

/// Rounds to nearest, ties to even. Saturates, so that a large value does not become infinite.
inline Half to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  uint32_t result = 0;
  if (magnitude > 0x7F800000) {
    result = 0x7E00;
  } else if (magnitude >= 0x477FE000) {
    result = 0x7BFF;
  } else if (magnitude < 0x38800000) {  // subnormal: adding 0.5 leaves its bits at the end of the mantissa
    result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  } else {
    result = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  }
  return {static_cast<uint16_t>(sign | result)};
}

}  // namespace hexlm
