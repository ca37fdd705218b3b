#pragma once

#include <span>
#include <vector>

namespace hexlm {

/// Floats in rows.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::vector<float> values;

  Matrix() = default;
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<size_t>(row_count) * column_count) {}

  std::span<float> row(int index) { return std::span(values).subspan(static_cast<size_t>(index) * columns, columns); }
  std::span<const float> row(int index) const {
    return std::span(values).subspan(static_cast<size_t>(index) * columns, columns);
  }

  /// The same values, in rows of another width.
  Matrix with_columns(int count) const {
    Matrix other(0, count);
    other.append(values);
    return other;
  }

  /// A copy of `height` rows from `top` on, and of `width` columns from `left` on.
  Matrix block(int top, int height, int left, int width) const {
    Matrix part(0, width);
    part.values.reserve(static_cast<size_t>(height) * width);
    for (int index = top; index < top + height; ++index) part.append(row(index).subspan(left, width));
    return part;
  }

  /// Whole rows.
  void append(std::span<const float> more) {
    values.insert(values.end(), more.begin(), more.end());
    rows += static_cast<int>(more.size() / columns);
  }
};

Matrix identity_matrix(int size);

Matrix transposed(const Matrix& matrix);

/// Never quite 0, so that one can divide by it.
float length_of(std::span<const float> vector);

double cosine_of(std::span<const float> a, std::span<const float> b);

}  // namespace hexlm
