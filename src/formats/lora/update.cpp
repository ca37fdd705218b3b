#include "formats/lora/adapter.hpp"

#include <cmath>

namespace hexlm {
namespace {

std::vector<float> transposed_floats(const Tensor& matrix) {
  const std::vector<float> values = to_floats(matrix);
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  std::vector<float> result(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) result[column * rows + row] = values[row * columns + column];
  }
  return result;
}

/// weight += scale × left × right, a row at a time, so that the row stays in the cache through all the ranks.
void add_product(std::span<float> weight, float scale, std::span<const float> left, std::span<const float> right,
                 size_t rank) {
  const size_t columns = right.size() / rank;
  for (size_t row = 0; row < left.size() / rank; ++row) {
    float* sums = weight.data() + row * columns;
    for (size_t k = 0; k < rank; ++k) {
      const float factor = scale * left[row * rank + k];
      const float* terms = right.data() + k * columns;
      for (size_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    }
  }
}

/// Gives each row, or each column, the Euclidean length that `lengths` has for it.
void set_lengths(std::span<float> weight, const Shape& shape, std::span<const float> lengths, bool of_columns) {
  const auto for_each_weight = [&](const auto& visit) {
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t column = 0; column < shape[1]; ++column)
        visit(weight[row * shape[1] + column], of_columns ? column : row);
    }
  };
  std::vector<double> factors(lengths.size());
  for_each_weight([&](double value, int64_t line) { factors[line] += value * value; });
  for (size_t line = 0; line < factors.size(); ++line) factors[line] = lengths[line] / std::sqrt(factors[line]);
  for_each_weight([&](float& value, int64_t line) { value = static_cast<float>(value * factors[line]); });
}

}  // namespace

Shape LoraUpdate::weight_shape() const {
  return transposed ? Shape{a.shape[1], b.shape[0]} : Shape{b.shape[0], a.shape[1]};
}

Tensor LoraUpdate::applied_to(const Tensor& weight) const {
  Buffer buffer(element_count(weight.shape) * sizeof(float));
  const std::span<float> merged = buffer.as<float>();
  to_floats(weight.dtype, weight.data.data(), merged);
  if (transposed) {
    add_product(merged, scale, transposed_floats(a), transposed_floats(b), a.shape[0]);
  } else {
    add_product(merged, scale, to_floats(b), to_floats(a), a.shape[0]);
  }
  if (magnitudes) set_lengths(merged, weight_shape(), to_floats(*magnitudes), transposed);
  return {DType::F32, weight.shape, std::move(buffer).freeze()};
}

}  // namespace hexlm
