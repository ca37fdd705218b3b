#include "quant/rounding/fit.hpp"

#include <cmath>

#include "cpu/int8_columns.hpp"
#include "quant/math/algebra.hpp"

namespace hexlm {
namespace {

/// Moves the rows that would leave the others too few of int8's steps. They become zeros.
Examples take_loud_rows(Examples& examples) {
  constexpr float kLoud = 8;
  Examples loud = {Matrix(0, examples.inputs.columns), Matrix(0, examples.missing.columns)};
  std::vector<int> rows;
  std::ranges::set_union(long_rows(examples.inputs, kLoud), long_rows(examples.missing, kLoud),
                         std::back_inserter(rows));
  for (const int row : rows) {
    loud.inputs.append(examples.inputs.row(row));
    loud.missing.append(examples.missing.row(row));
    examples.weigh(row, 0);
  }
  return loud;
}

/// The fewer the rows, the more of their correlations are chance, which other text will not repeat.
void distrust_correlations(Matrix& gram, int rows) {
  const float crowding = static_cast<float>(gram.rows) / static_cast<float>(std::max(rows, 1));
  const float factor = 1 + 0.7F * (std::sqrt(crowding) + crowding);
  for (int i = 0; i < gram.rows; ++i) gram.row(i)[i] *= factor;
}

/// The sum of two fits, each to half of the text. Every column is scaled by the share of it that both found: the rest
/// is peculiar to some window, and would only add noise on other text.
Matrix agreed_sum(Matrix a, const Matrix& b) {
  constexpr float kCompensation = 0.85;  // going all the way would fit the calibration text's noise too
  std::vector<double> common(a.columns);
  std::vector<double> all(a.columns, 1e-60);
  for (int row = 0; row < a.rows; ++row) {
    for (int i = 0; i < a.columns; ++i) {
      common[i] += 4.0 * a.row(row)[i] * b.row(row)[i];
      const double sum = a.row(row)[i] += b.row(row)[i];
      all[i] += sum * sum;
    }
  }
  for (int i = 0; i < a.columns; ++i) common[i] = kCompensation * std::max(0.0, common[i] / all[i]);
  for (int row = 0; row < a.rows; ++row) {
    for (int i = 0; i < a.columns; ++i) a.row(row)[i] *= static_cast<float>(common[i]);
  }
  return a;
}

}  // namespace

void Examples::weigh(int row, float weight) {
  const float factor = std::sqrt(weight);
  for (Matrix* matrix : {&inputs, &missing}) {
    for (float& value : matrix->row(row)) value *= factor;
  }
}

void Examples::weigh_for_norm(const Matrix& outputs) {
  const std::vector<float> lengths = row_lengths(outputs);
  const float usual = median_of(lengths);
  for (int row = 0; row < outputs.rows; ++row) weigh(row, std::pow(std::min(usual / lengths[row], 1.0F), 2.0F));
}

void Examples::append(const Examples& more) {
  inputs.append(more.inputs.values);
  missing.append(more.missing.values);
}

void Moments::add(const Moments& other, float weight) {
  add_scaled(gram, other.gram, weight);
  for (int half = 0; half < 2; ++half) {
    add_scaled(cross[half], other.cross[half], weight);
    Examples more = other.loud[half];
    for (int row = 0; row < more.inputs.rows; ++row) more.weigh(row, weight);
    loud[half].append(more);
  }
}

std::vector<int> long_rows(const Matrix& matrix, float factor) {
  const std::vector<float> lengths = row_lengths(matrix);
  const float limit = factor * median_of(lengths);
  std::vector<int> rows;
  for (int row = 0; row < matrix.rows; ++row) {
    if (lengths[row] > limit) rows.push_back(row);
  }
  return rows;
}

Moments sum_moments(int windows, int input_width, int missing_width, const ExamplesOf& examples_of, ThreadPool& pool,
                    Progress& progress) {
  const int batch = 4 * pool.size();
  Moments moments{Matrix(input_width, input_width)};
  for (int half = 0; half < 2; ++half) {
    moments.cross[half] = Matrix(missing_width, input_width);
    Examples& loud = moments.loud[half] = {Matrix(0, input_width), Matrix(0, missing_width)};
    for (int first = half; first < windows; first += 2 * batch, progress.advance(0)) {
      const int count = std::min(batch, ceil_div(windows - first, 2));
      std::vector<Int8Columns> inputs(count);
      std::vector<Int8Columns> missing(count);
      std::vector<Examples> taken(count);
      pool.for_each(count, [&](int task, int /*thread*/) {
        ThreadPool alone(1);
        Examples examples = examples_of(first + 2 * task, alone);
        taken[task] = take_loud_rows(examples);
        inputs[task] = Int8Columns(examples.inputs);
        missing[task] = Int8Columns(examples.missing);
      });
      add_column_gram(moments.gram, inputs, pool);
      add_column_products(moments.cross[half], missing, inputs, pool);
      for (const Examples& more : taken) loud.append(more);
    }
  }
  return moments;
}

Fit solve(Moments moments, int rows, ThreadPool& pool, float damping) {
  auto [gram, cross, loud] = std::move(moments);
  distrust_correlations(gram, rows);
  const float typical = median_diagonal(gram);
  // The loud rows come in only now, or they would set the distrust and the damping for all others.
  for (int half = 0; half < 2; ++half) {
    const Matrix channels = transposed(loud[half].inputs);
    add_gram(gram, rows_of(channels), pool);
    multiply_floats(rows_of(transposed(loud[half].missing)), rows_of(channels), writable_rows_of(cross[half]), &pool,
                    true);
  }
  if (typical > 0) damping *= typical / median_diagonal(gram);
  const Matrix lower = damped_cholesky(std::exchange(gram, {}), damping, pool);
  for (Matrix& half : cross) solve_transposed(half, lower, pool);
  return {transposed(lower), agreed_sum(std::move(cross[0]), cross[1])};
}

}  // namespace hexlm
