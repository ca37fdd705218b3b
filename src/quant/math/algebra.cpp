#include "quant/math/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr int kPanel = 64;  // columns that are solved one by one between two products

/// Takes from the panel's columns what the columns before them account for.
void subtract_earlier(Matrix& x, int first_row, const Matrix& lower, int first, int width, ThreadPool& pool) {
  Matrix earlier(x.rows - first_row, width);
  multiply_floats(view_of(x, first_row, earlier.rows, 0, first), view_of(lower, first, width, 0, first),
                  writable_rows_of(earlier), &pool);
  for (int row = 0; row < earlier.rows; ++row) {
    for (int i = 0; i < width; ++i) x.row(first_row + row)[first + i] -= earlier.row(row)[i];
  }
}

/// Forward substitution against one diagonal block.
void substitute(Matrix& x, int first_row, const Matrix& lower, int first, int width, ThreadPool& pool) {
  Matrix upper(width, width);
  for (int i = 0; i < width; ++i) {
    for (int j = i; j < width; ++j) upper.row(i)[j] = lower.row(first + j)[first + i];
  }
  pool.for_each(ceil_div(x.rows - first_row, kPanel), [&](int task, int /*thread*/) {
    for (int row = first_row + task * kPanel; row < std::min(x.rows, first_row + (task + 1) * kPanel); ++row) {
      float* values = x.row(row).data() + first;
      for (int i = 0; i < width; ++i) {
        const float* factors = upper.row(i).data();
        const float solved = values[i] /= factors[i];
        for (int j = i + 1; j < width; ++j) values[j] -= solved * factors[j];
      }
    }
  });
}

bool factor_diagonal_block(Matrix& m, int first, int width, float least_pivot) {
  for (int i = first; i < first + width; ++i) {
    for (int j = first; j <= i; ++j) {
      double rest = m.row(i)[j];
      for (int k = first; k < j; ++k) rest -= double{m.row(i)[k]} * m.row(j)[k];
      if (i == j && !(rest > least_pivot)) return false;
      m.row(i)[j] = static_cast<float>(i == j ? std::sqrt(rest) : rest / m.row(j)[j]);
    }
    std::ranges::fill(m.row(i).subspan(i + 1), 0);
  }
  return true;
}

std::optional<Matrix> cholesky(Matrix m, float added, ThreadPool& pool) {
  for (int i = 0; i < m.rows; ++i) m.row(i)[i] += added;
  for (int first = 0; first < m.rows; first += kPanel) {
    const int width = std::min(kPanel, m.rows - first);
    subtract_earlier(m, first, m, first, width, pool);
    // Without rounding, no pivot would be less than what was added.
    if (!factor_diagonal_block(m, first, width, added / 2)) return std::nullopt;
    substitute(m, first + width, m, first, width, pool);
  }
  return m;
}

}  // namespace

Matrix product(const Matrix& a, const Matrix& b, ThreadPool* pool) {
  Matrix result(a.rows, b.rows);
  multiply_floats(rows_of(a), rows_of(b), writable_rows_of(result), pool);
  return result;
}

void add_scaled(Matrix& a, const Matrix& b, float factor) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] += factor * b.values[i];
}

double inner_product(const Matrix& a, const Matrix& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

void include_values(Range& range, std::span<const float> values) {
  using Lanes = float __attribute__((vector_size(16)));  // compilers do not vectorize a minimum of floats themselves
  constexpr size_t kLanes = sizeof(Lanes) / sizeof(float);
  Lanes low = Lanes{} + range.low;
  Lanes high = Lanes{} + range.high;
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    Lanes some;
    std::memcpy(&some, values.data(), sizeof(some));
    low = some < low ? some : low;
    high = some > high ? some : high;
  }
  for (size_t i = 0; i < kLanes; ++i) range = {std::min(range.low, low[i]), std::max(range.high, high[i])};
  for (const float value : values) range.include(value);
}

std::vector<float> row_lengths(const Matrix& matrix) {
  std::vector<float> lengths(matrix.rows);
  for (int i = 0; i < matrix.rows; ++i) lengths[i] = length_of(matrix.row(i));
  return lengths;
}

float median_of(std::vector<float> values) {
  std::erase_if(values, [](float value) { return !(value > 0); });
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

float median_diagonal(const Matrix& matrix) {
  std::vector<float> diagonal(matrix.rows);
  for (int i = 0; i < matrix.rows; ++i) diagonal[i] = matrix.row(i)[i];
  return median_of(std::move(diagonal));
}

void add_gram(Matrix& sum, Rows<const float> x, ThreadPool& pool) {
  // Taller bands are faster, and compute more above the diagonal. The widest go first.
  const int band = std::clamp(round_up(x.rows / 8, 24), 24, 240);
  const int bands = ceil_div(x.rows, band);
  pool.for_each(bands, [&](int task, int /*thread*/) {
    const int first = (bands - 1 - task) * band;
    const int rows = std::min(band, x.rows - first);
    multiply_floats({x.row(first), rows, x.columns, x.stride}, {x.data, first + rows, x.columns, x.stride},
                    block_of(sum, first, rows, 0, first + rows), nullptr, true);
  });
}

Matrix damped_cholesky(const Matrix& gram, float damping, ThreadPool& pool) {
  // The median, since a few channels can be a million times the others.
  const float typical = median_diagonal(gram);
  for (float added = typical > 0 ? std::max(damping * typical, 1e-30F) : 1; std::isfinite(added); added *= 4) {
    if (std::optional<Matrix> lower = cholesky(gram, added, pool)) return std::move(*lower);
  }
  throw Error("the activations on the calibration text are not finite");
}

void solve_transposed(Matrix& x, const Matrix& lower, ThreadPool& pool) {
  for (int first = 0; first < x.columns; first += kPanel) {
    const int width = std::min(kPanel, x.columns - first);
    subtract_earlier(x, 0, lower, first, width, pool);
    substitute(x, 0, lower, first, width, pool);
  }
}

}  // namespace hexlm
