#include "base/matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace hexlm {

Matrix identity_matrix(int size) {
  Matrix identity(size, size);
  for (int i = 0; i < size; ++i) identity.row(i)[i] = 1;
  return identity;
}

Matrix transposed(const Matrix& matrix) {
  constexpr int kBand = 8;  // rows whose cache lines stay in L1 even when they all fall into one set
  Matrix result(matrix.columns, matrix.rows);
  const size_t stride = matrix.columns;
  for (int first = 0; first < matrix.rows; first += kBand) {
    const int rows = std::min(kBand, matrix.rows - first);
    const float* from = matrix.row(first).data();
    for (int column = 0; column < matrix.columns; ++column) {
      float* to = result.row(column).data() + first;
      for (int row = 0; row < rows; ++row) to[row] = from[row * stride + column];
    }
  }
  return result;
}

float length_of(std::span<const float> vector) {
  std::array<double, 8> lanes{};  // independent of one another, and so in flight together
  for (; vector.size() >= lanes.size(); vector = vector.subspan(lanes.size())) {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] += vector[i] * vector[i];
  }
  const double rest = std::inner_product(vector.begin(), vector.end(), vector.begin(), 1e-30);
  return static_cast<float>(std::sqrt(std::accumulate(lanes.begin(), lanes.end(), rest)));
}

double cosine_of(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / length_of(a) / length_of(b);
}

}  // namespace hexlm
