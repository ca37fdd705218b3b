#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace hexlm {

/// One line for each node, with its shape, weights and range, and what `annotate` adds to that.
std::string format_graph(const Graph& graph, const std::function<std::string(ValueId)>& annotate = {});

std::vector<std::string> names_of(const Graph& graph, const std::vector<ValueId>& ids);

/// Their names, with those that differ only in the layer on one line: "model.layers.{0-2, 7}.mlp.down_proj".
std::vector<std::string> summarize_nodes(const Graph& graph, const std::vector<ValueId>& ids);

}  // namespace hexlm
