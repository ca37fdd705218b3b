#pragma once

#include <array>
#include <functional>

#include "base/matrix.hpp"
#include "base/progress.hpp"
#include "base/thread_pool.hpp"

// The least-squares fit of what a quantized model lacks to the inputs that one of its linears gets.
namespace hexlm {

/// One row for each token.
struct Examples {
  Matrix inputs;
  Matrix missing;

  /// Makes a row count as often as `weight` says.
  void weigh(int row, float weight);
  /// Behind a norm, an error counts as a share of its row of `outputs`. Else a huge row would decide the whole fit.
  void weigh_for_norm(const Matrix& outputs);
  void append(const Examples& more);
};

/// All that a fit needs to know of its examples. The two halves are of alternate windows.
struct Moments {
  Matrix gram;                   // of the inputs, in the lower triangle
  std::array<Matrix, 2> cross;   // [missing, inputs]
  std::array<Examples, 2> loud;  // rows so much longer than the others that they are kept out of those sums

  /// Takes in the other's rows, each counting `weight` times.
  void add(const Moments& other, float weight);
};

using ExamplesOf = std::function<Examples(int window, ThreadPool& pool)>;

/// Calls `examples_of` once for each window, several at a time, with a pool that it may use.
Moments sum_moments(int windows, int input_width, int missing_width, const ExamplesOf& examples_of, ThreadPool& pool,
                    Progress& progress);

struct Fit {
  Matrix upper;    // the transposed Cholesky factor of the inputs' Gram matrix
  Matrix offsets;  // [missing, inputs], in the units of that factor
};

/// The usual damping of the Gram matrix of inputs.
inline constexpr float kInputDamping = 0.01;

/// `rows` is what the examples are worth as evidence.
Fit solve(Moments moments, int rows, ThreadPool& pool, float damping = kInputDamping);

/// The rows that are more than `factor` times as long as the median one.
std::vector<int> long_rows(const Matrix& matrix, float factor);

}  // namespace hexlm
