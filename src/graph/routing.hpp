#pragma once

#include "graph/graph.hpp"

namespace hexlm {

/// The rows that are routed to the expert.
Matrix routed_rows(const Experts& op, int expert, const Matrix& x, const Matrix& logits);

/// One expert of an Experts node as plain nodes, whose inputs count within the list. The first stands for the rows that
/// it gets.
std::vector<Node> expand_expert(const Graph& graph, const Node& node, int expert);

}  // namespace hexlm
