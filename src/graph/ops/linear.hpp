#pragma once

#include "graph/ops/op.hpp"

namespace hexlm {

struct Linear {
  static constexpr std::string_view kName = "linear";
  static constexpr Traits kTraits = {.row_by_row = true, .reads_graph_inputs = false};
  WeightId weight = kNoWeight;
  WeightId bias = kNoWeight;  // optional
  int activation_bits = 16;   // of its input and its output on the NPU; 8 only with an int8 weight
  HEXLM_FIELDS(weight, bias, activation_bits)

  std::vector<WeightId> weights() const { return {weight, bias}; }

  int width(ShapeRule& rule) const {
    const int outputs = rule.project(weight, rule.operands<1>()[0]);
    if (bias != kNoWeight) rule.expect_vector(bias, outputs);
    if (activation_bits == 8 || activation_bits == 16) return outputs;
    throw Error("its activations have {} bits, not 8 or 16", activation_bits);
  }

  Matrix define(const Plain& in) const { return in.project(in[0], weight, bias); }
};

}  // namespace hexlm
