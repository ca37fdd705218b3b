#pragma once

#include "graph/graph.hpp"

namespace hexlm {

/// Wider than any vocabulary, and small enough that padded sizes fit an int.
inline constexpr int kMaxWidth = 1 << 22;

/// The width of the node's output. Throws if the node does not fit the graph, so that no backend has to check again.
int infer_width(const Graph& graph, const Node& node);

}  // namespace hexlm
