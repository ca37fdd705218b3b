#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/matrix.hpp"

namespace hexlm {

enum class DType { F32, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, Bool };

size_t size_of(DType dtype);

/// As safetensors spells it: "F32", "BF16", "BOOL".
std::string_view name_of(DType dtype);

/// The inverse of `name_of`. Throws for any other name.
DType dtype_named(std::string_view name);

using Shape = std::vector<int64_t>;

/// Throws if a dimension is negative or the product overflows.
int64_t element_count(const Shape& shape);

/// "[576, 1536]".
std::string format_shape(const Shape& shape);

/// A dense, row-major, read-only array whose data is aligned for its type. Cheap to copy.
struct Tensor {
  DType dtype = DType::F32;
  Shape shape;
  Bytes data;

  template <class T>
  static Tensor copy_of(DType dtype, Shape shape, const std::vector<T>& values) {
    return {dtype, std::move(shape), Bytes::copy_of(std::as_bytes(std::span(values)))};
  }
};

/// A copy of its elements, which must be of this type.
template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.data.as<T>().begin(), tensor.data.as<T>().end()};
}

// Copies between a matrix and a floating-point tensor of two dimensions.
Tensor tensor_of(const Matrix& matrix);
Matrix matrix_of(const Tensor& tensor);

bool is_float(DType dtype);

/// Converts `out.size()` floating-point values that start at `source`.
void to_floats(DType dtype, const std::byte* source, std::span<float> out);

std::vector<float> to_floats(const Tensor& tensor);

}  // namespace hexlm
