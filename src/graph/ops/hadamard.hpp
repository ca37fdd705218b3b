#pragma once

#include <bit>
#include <cmath>

#include "graph/ops/op.hpp"

namespace hexlm {

/// Rotates each run of `block` channels by the Walsh-Hadamard matrix, which is its own inverse. That spreads an outlier
/// over its run.
struct Hadamard {
  static constexpr std::string_view kName = "hadamard";
  static constexpr Traits kTraits = kLightRowOp;
  static constexpr int kLargestBlock = 128;  // the NPU multiplies by the whole matrix
  int block = 0;
  HEXLM_FIELDS(block)

  static std::vector<WeightId> weights() { return {}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    if (block > kLargestBlock || !std::has_single_bit<unsigned>(block))
      throw Error("its block is {}, but must be a power of two up to {}", block, kLargestBlock);
    expect_parts(x, block, "channels a block");
    return x;
  }

  Matrix matrix() const {
    const float unit = 1 / std::sqrt(static_cast<float>(block));
    Matrix signs(block, block);
    for (int row = 0; row < block; ++row) {
      for (int i = 0; i < block; ++i) signs.row(row)[i] = std::popcount<unsigned>(row & i) % 2 == 0 ? unit : -unit;
    }
    return signs;
  }

  Matrix define(const Plain& in) const {
    const Matrix x = in[0].with_columns(block);
    const Matrix signs = matrix();
    Matrix out(x.rows, block);
    for (int row = 0; row < x.rows; ++row) {
      for (int i = 0; i < block; ++i) out.row(row)[i] = Plain::dot(x.row(row), signs.row(i));
    }
    return out.with_columns(in[0].columns);
  }

  /// The same for one row, in place and in n log n.
  void transform(std::span<float> row) const {
    const float unit = 1 / std::sqrt(static_cast<float>(block));
    for (float& value : row) value *= unit;
    butterflies(row, block);
  }

  /// Without the factor that keeps lengths, and for any power of two.
  static void butterflies(std::span<float> x, size_t block) {
    for (size_t half = 1; half < block; half *= 2) {
      for (size_t first = 0; first < x.size(); first += 2 * half) {
        for (size_t i = first; i < first + half; ++i) {
          const float other = x[i + half];
          x[i + half] = x[i] - other;
          x[i] += other;
        }
      }
    }
  }
};

}  // namespace hexlm
