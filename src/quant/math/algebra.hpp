#pragma once

#include "base/matrix.hpp"
#include "cpu/products.hpp"
#include "graph/ops/op.hpp"

// Dense linear algebra on the CPU backend's product, which picks its instruction set at run time and gives the same
// bits on all of them. Eigen would do neither.
namespace hexlm {

/// The rows from `row` and the columns from `column` of a matrix.
inline Rows<float> block_of(Matrix& m, int row, int rows, int column, int columns) {
  return {m.values.data() + static_cast<size_t>(row) * m.columns + column, rows, columns, size_t(m.columns)};
}
inline Rows<const float> view_of(const Matrix& m, int row, int rows, int column, int columns) {
  return {m.values.data() + static_cast<size_t>(row) * m.columns + column, rows, columns, size_t(m.columns)};
}

/// a * transpose(b).
Matrix product(const Matrix& a, const Matrix& b, ThreadPool* pool);

/// a += factor * b.
void add_scaled(Matrix& a, const Matrix& b, float factor = 1);

/// The sum of all products of their elements.
double inner_product(const Matrix& a, const Matrix& b);

/// Widens the range to hold them all.
void include_values(Range& range, std::span<const float> values);

std::vector<float> row_lengths(const Matrix& matrix);

/// Of the positive values; 0 if there are none.
float median_of(std::vector<float> values);
float median_diagonal(const Matrix& matrix);

/// sum += x * transpose(x), in the lower triangle and a little above it.
void add_gram(Matrix& sum, Rows<const float> x, ThreadPool& pool);

/// The lower triangular L with L * transpose(L) = gram + damping * median(diagonal) * I, from gram's lower triangle.
/// The damping grows until that exists, so a singular or empty matrix gets a sound factor too.
Matrix damped_cholesky(const Matrix& gram, float damping, ThreadPool& pool);

/// x = x * inverse(transpose(lower)).
void solve_transposed(Matrix& x, const Matrix& lower, ThreadPool& pool);

/// A random rotation of any size, made of signed Hadamard transforms, so that it costs n log n.
/// It leaves the vector of ones in place, and so commutes with LayerNorm's centring as well as with its scaling.
class Rotation {
 public:
  Rotation(int size, uint32_t seed);

  /// Rotates each run of `size` values: every row of a matrix, or every head of every row.
  void apply(std::span<float> values) const;

 private:
  void mix(std::span<float> x) const;

  size_t size_;
  std::vector<float> signs_;
  std::vector<float> mirror_;  // the unit normal of the reflection that takes the mixed ones back
};

}  // namespace hexlm
