#pragma once

#include <span>
#include <vector>

#include "base/matrix.hpp"
#include "base/thread_pool.hpp"
#include "cpu/kernels/kernels.hpp"

// Products that sum over the rows of two matrices, on the integer kernels, which are two to four times as fast.
namespace hexlm {

/// A matrix in int8, with a scale for each column. Both sides of a product see the same integers, so that a Gram
/// matrix stays positive.
struct Int8Columns {
  Int8Columns() = default;
  explicit Int8Columns(const Matrix& matrix);

  TileLayout layout{};                  // each column is a channel
  Buffer tiles;                         // for the right side of a product
  std::vector<cpu::InputGroup> groups;  // for the left side
};

/// sum += transpose(a[i]) * b[i], for each i in turn.
void add_column_products(Matrix& sum, std::span<const Int8Columns> a, std::span<const Int8Columns> b, ThreadPool& pool);

/// The same with x on both sides, in the lower triangle and a little above it.
void add_column_gram(Matrix& sum, std::span<const Int8Columns> x, ThreadPool& pool);

}  // namespace hexlm
