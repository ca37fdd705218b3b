#pragma once

#include "graph/ops/op.hpp"

namespace hexlm {

/// Each channel on its own: a weighted sum of a row and those just before it. Before the first row there are zeros.
struct CausalConv {
  static constexpr std::string_view kName = "causal_conv";
  static constexpr Traits kTraits = {.reads_graph_inputs = false};
  WeightId weight = kNoWeight;  // a vector: for each channel its taps, of which the last is for the newest row
  int taps = 0;
  HEXLM_FIELDS(weight, taps)

  std::vector<WeightId> weights() const { return {weight}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    if (taps < 2) throw Error("it has {} taps, but needs at least 2", taps);
    rule.expect_vector(weight, int64_t{x} * taps);
    rule.keeps = {State::Kind::LastRows, x, taps - 1};
    return x;
  }

  Matrix define(const Plain& in) const {
    Matrix out(in[0].rows, in[0].columns);
    for (int row = 0; row < out.rows; ++row) {
      for (int i = 0; i < out.columns; ++i) {
        double sum = 0;
        for (int back = 0; back < taps && back <= row; ++back)
          sum += double{in.element(weight, (i + 1) * taps - 1 - back, 0)} * in[0].row(row - back)[i];
        out.row(row)[i] = sum;
      }
    }
    return out;
  }
};

}  // namespace hexlm
