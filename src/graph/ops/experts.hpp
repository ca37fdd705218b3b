#pragma once

#include "graph/ops/elementwise.hpp"

namespace hexlm {

struct Expert {
  WeightId gate = kNoWeight;
  WeightId up = kNoWeight;
  WeightId down = kNoWeight;
  HEXLM_FIELDS(gate, up, down)
};

struct Route {
  int expert = 0;
  float weight = 0;
};

/// How a row's experts are weighted. All rules choose those with the highest logits.
enum class Routing {
  SparseMixer,  // each by a softmax over the experts that are left, and within a margin of it
  Softmax,      // by a softmax over all experts
  SoftmaxOfChosen
};

std::string_view name_of(Routing routing);

/// Over (x, router logits): the weighted sum of the gated MLPs that `route` picks for each row.
struct Experts {
  static constexpr std::string_view kName = "experts";
  static constexpr Traits kTraits = {.row_by_row = true, .reads_graph_inputs = false};
  std::vector<Expert> experts;
  int chosen = 0;
  float margin = 0;  // of SparseMixer: how close to a chosen logit, relatively, another must be to take some weight
  Nonlinearity nonlinearity = Nonlinearity::Silu;
  Routing routing = Routing::SparseMixer;

  /// Calibrated: for each node of `expand_expert` but the first. All experts share them, so that one that calibration
  /// hardly reaches has sound ones too.
  std::vector<Range> inner;
  static constexpr int kInnerNodes = 4;
  HEXLM_FIELDS(experts, chosen, margin, nonlinearity, routing, inner)

  std::vector<WeightId> weights() const {
    std::vector<WeightId> all;
    for (const Expert& expert : experts) all.insert(all.end(), {expert.gate, expert.up, expert.down});
    return all;
  }

  int width(ShapeRule& rule) const {
    const auto [x, logits] = rule.operands<2>();
    expect_equal(logits, std::ssize(experts), "router logits");
    if (chosen < 1 || chosen > logits) throw Error("cannot choose {} of {} experts", chosen, logits);
    if (rule.is_calibrated || !inner.empty()) expect_equal(std::ssize(inner), kInnerNodes, "inner ranges");
    const int channels = rule.weight(experts.front().gate).rows;
    for (const Expert& expert : experts) {
      expect_equal(rule.project(expert.gate, x), channels, "gate channels");
      expect_equal(rule.project(expert.up, x), channels, "up channels");
      expect_equal(rule.project(expert.down, channels), x, "down channels");
    }
    return x;
  }

  Matrix define(const Plain& in) const {
    Matrix out(in[0].rows, in[0].columns);
    std::vector<Route> routes(chosen);
    for (int row = 0; row < out.rows; ++row) {
      const Matrix x = in[0].block(row, 1, 0, out.columns);
      route(in[1].row(row), routes);
      for (const auto [expert, weight] : routes) {
        const Matrix gates = in.project(x, experts[expert].gate);
        const Matrix ups = in.project(x, experts[expert].up);
        const Matrix y =
            in.project(Gated{nonlinearity}.define({in.graph, {&gates, &ups}, in.window}), experts[expert].down);
        for (int i = 0; i < out.columns; ++i) out.row(row)[i] += weight * y.values[i];
      }
    }
    return out;
  }

  /// Picks `chosen` experts for one row, the best first.
  void route(std::span<const float> logits, std::span<Route> routes) const;
};

}  // namespace hexlm
