#pragma once

#include <string>

#include "formats/checkpoint.hpp"
#include "formats/safetensors.hpp"
#include "support/support.hpp"

namespace hexlm::test {

inline Bytes bytes_of(std::string_view text) { return Bytes::copy_of(std::as_bytes(std::span(text))); }

/// A value as it lies in a file.
template <class T>
std::string packed(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

inline Tensor random_tensor(const Shape& shape, uint32_t seed) {
  return Tensor::copy_of(DType::F32, shape, random_floats(element_count(shape), seed));
}

inline std::vector<float> values_of(const Checkpoint& checkpoint, std::string_view name) {
  return to_floats(checkpoint.read(name));
}

/// The message of the Error, with its hint, contains each of the parts.
#define EXPECT_REFUSED(statement, ...) expect_parts(error_of([&] { statement; }), {__VA_ARGS__})

inline void expect_parts(const std::string& message, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    EXPECT_TRUE(message.find(part) != std::string::npos) << '"' << part << "\" is not in: " << message;
  }
}

}  // namespace hexlm::test
