#include "base/tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/half.hpp"

namespace hexlm {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

// In the order of the enum.
constexpr auto kDTypes = std::to_array<DTypeFacts>({{"F32", 4},
                                                    {"F16", 2},
                                                    {"BF16", 2},
                                                    {"F64", 8},
                                                    {"I8", 1},
                                                    {"U8", 1},
                                                    {"I16", 2},
                                                    {"U16", 2},
                                                    {"I32", 4},
                                                    {"U32", 4},
                                                    {"I64", 8},
                                                    {"BOOL", 1}});

template <class T>
void convert(const std::byte* source, std::span<float> out) {
  const auto* values = reinterpret_cast<const T*>(source);
  std::transform(values, values + out.size(), out.begin(), [](T value) { return to_float(value); });
}

}  // namespace

size_t size_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).size; }

std::string_view name_of(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).name; }

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeFacts::name);
  if (found == kDTypes.end()) throw Error("the element type {} is not supported", name);
  return static_cast<DType>(found - kDTypes.begin());
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMost = INT64_MAX / 8;  // so that the size in bytes fits too
  int64_t count = 1;
  for (const int64_t dimension : shape) {
    if (dimension < 0 || __builtin_mul_overflow(count, dimension, &count) || count > kMost) {
      throw Error("the shape {} is impossible", format_shape(shape));
    }
  }
  return count;
}

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool is_float(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F16 || dtype == DType::BF16 || dtype == DType::F64;
}

void to_floats(DType dtype, const std::byte* source, std::span<float> out) {
  switch (dtype) {
    case DType::F32: return convert<float>(source, out);
    case DType::F16: return convert<Half>(source, out);
    case DType::BF16: return convert<BFloat>(source, out);
    case DType::F64: return convert<double>(source, out);
    default: throw Error("expected floating-point values, found {}", name_of(dtype));
  }
}

std::vector<float> to_floats(const Tensor& tensor) {
  std::vector<float> values(element_count(tensor.shape));
  to_floats(tensor.dtype, tensor.data.data(), values);
  return values;
}

Tensor tensor_of(const Matrix& matrix) {
  return Tensor::copy_of(DType::F32, {matrix.rows, matrix.columns}, matrix.values);
}

Matrix matrix_of(const Tensor& tensor) {
  Matrix matrix(static_cast<int>(tensor.shape.at(0)), static_cast<int>(tensor.shape.at(1)));
  to_floats(tensor.dtype, tensor.data.data(), matrix.values);
  return matrix;
}

}  // namespace hexlm
