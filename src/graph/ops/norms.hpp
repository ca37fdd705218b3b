#pragma once

#include <cmath>

#include "graph/ops/op.hpp"

namespace hexlm {

/// Normalizes each of `groups` equal parts of a row (its heads, say), all with the same gain.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  static constexpr Traits kTraits = kLightRowOp;
  WeightId gain = kNoWeight;  // optional
  float epsilon = 0;
  int groups = 1;
  HEXLM_FIELDS(gain, epsilon, groups)

  std::vector<WeightId> weights() const { return {gain}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    expect_parts(x, groups, "groups");
    if (gain != kNoWeight) rule.expect_vector(gain, x / groups);
    return x;
  }

  Matrix define(const Plain& in) const {
    Matrix out = in[0].with_columns(in[0].columns / groups);
    for (int row = 0; row < out.rows; ++row) {
      const std::span x = out.row(row);
      const double rms = std::sqrt(Plain::dot(x, x) / out.columns + epsilon);
      for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / rms * in.element(gain, i, 1);
    }
    return out.with_columns(in[0].columns);
  }
};

/// The same for what differs from a group's mean, and with a bias.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Traits kTraits = kLightRowOp;
  WeightId gain = kNoWeight;
  WeightId bias = kNoWeight;
  float epsilon = 0;
  int groups = 1;
  HEXLM_FIELDS(gain, bias, epsilon, groups)

  std::vector<WeightId> weights() const { return {gain, bias}; }

  int width(ShapeRule& rule) const {
    const int x = RmsNorm{kNoWeight, epsilon, groups}.width(rule);
    for (const WeightId vector : weights()) rule.expect_vector(vector, x / groups);
    return x;
  }

  Matrix define(const Plain& in) const {
    Matrix out = in[0].with_columns(in[0].columns / groups);
    for (int row = 0; row < out.rows; ++row) {
      const double mean = std::accumulate(out.row(row).begin(), out.row(row).end(), 0.0) / out.columns;
      for (float& value : out.row(row)) value -= mean;
    }
    out = RmsNorm{gain, epsilon}.define({in.graph, {&out}, in.window});
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] += in.element(bias, i, 0);
    return out.with_columns(in[0].columns);
  }
};

}  // namespace hexlm
