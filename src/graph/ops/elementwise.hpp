#pragma once

#include "graph/ops/op.hpp"

namespace hexlm {

struct Add {
  static constexpr std::string_view kName = "add";
  static constexpr Traits kTraits = {
      .row_by_row = true, .reads_graph_inputs = false, .is_light = true, .commutes_with_rotation = true};
  HEXLM_FIELDS()  // NOLINT(readability-redundant-string-init): it has no keys

  static std::vector<WeightId> weights() { return {}; }

  static int width(ShapeRule& rule) {
    const auto [left, right] = rule.operands<2>();
    if (left != right) throw Error("its inputs have {} and {} channels", left, right);
    return left;
  }

  static Matrix define(const Plain& in) {
    Matrix out = in[0];
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] += in[1].values[i];
    return out;
  }
};

struct Activate {
  static constexpr std::string_view kName = "activate";
  static constexpr Traits kTraits = kLightRowOp;
  Nonlinearity nonlinearity = Nonlinearity::Gelu;
  HEXLM_FIELDS(nonlinearity)

  static std::vector<WeightId> weights() { return {}; }
  static int width(ShapeRule& rule) { return rule.operands<1>()[0]; }

  Matrix define(const Plain& in) const {
    Matrix out = in[0];
    for (float& value : out.values) value = apply(nonlinearity, value);
    return out;
  }
};

/// nonlinearity(gate) * up, over (gate, up).
struct Gated {
  static constexpr std::string_view kName = "gated";
  static constexpr Traits kTraits = kLightRowOp;
  Nonlinearity nonlinearity = Nonlinearity::Silu;
  HEXLM_FIELDS(nonlinearity)

  static std::vector<WeightId> weights() { return {}; }
  static int width(ShapeRule& rule) { return Add::width(rule); }

  Matrix define(const Plain& in) const {
    Matrix out = in[1];
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] *= apply(nonlinearity, in[0].values[i]);
    return out;
  }
};

/// Multiplies by a gain: one for each channel, one for all, or none.
struct Scale {
  static constexpr std::string_view kName = "scale";
  static constexpr Traits kTraits = kLightRowOp;
  WeightId gain = kNoWeight;
  HEXLM_FIELDS(gain)

  std::vector<WeightId> weights() const { return {gain}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    if (gain != kNoWeight) rule.expect_vector(gain, rule.weight(gain).columns == 1 ? 1 : x);
    return x;
  }

  Matrix define(const Plain& in) const {
    Matrix out = in[0];
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] *= in.element(gain, i, 1);
    return out;
  }
};

/// Takes the rows whose outputs are wanted from a residual stream into the head.
struct SelectRows {
  static constexpr std::string_view kName = "select_rows";
  static constexpr Traits kTraits = {.row_by_row = true, .reads_graph_inputs = false, .commutes_with_rotation = true};
  int merged = 1;  // each run of so many rows becomes one, side by side
  HEXLM_FIELDS(merged)

  static std::vector<WeightId> weights() { return {}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    if (merged < 1 || merged > kMaxWidth / x) throw Error("{} rows of {} cannot become one", merged, x);
    return x * merged;
  }

  Matrix define(const Plain& in) const { return in[0].with_columns(in[0].columns * merged); }
};

}  // namespace hexlm
