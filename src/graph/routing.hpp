#pragma once

#include <span>

#include "graph/graph.hpp"

namespace hexlm {

struct Route {
  int expert = 0;
  float weight = 0;
};

/// Picks `op.chosen` experts for one row, by the sparsemixer rule: the best that is left, weighted by a softmax over
/// those that are left and within the margin of it. The weights are not renormalized.
void route(const Experts& op, std::span<const float> logits, std::span<Route> routes);

/// The rows that are routed to the expert.
Matrix routed_rows(const Experts& op, int expert, const Matrix& x, const Matrix& logits);

/// One expert of an Experts node as plain nodes, whose inputs count within the list. The first stands for the rows that
/// it gets.
std::vector<Node> expand_expert(const Graph& graph, const Node& node, int expert);

}  // namespace hexlm
