#pragma once

#include "compiler/limits.hpp"
#include "graph/graph.hpp"
#include "npu/soc.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Throws if the model has an op that this SoC lacks. The graph needs no data.
void check_ops(const Graph& graph, const Soc& soc);

/// Throws, naming the layer and the rule, for whatever the HTP refuses, crashes on, or silently gets wrong.
/// The formats rule out more: a Weight cannot have another block size, block count, layout or range of integers.
void check_rules(const std::vector<StaticGraph>& graphs, const std::vector<Weight>& weights, const Soc& soc,
                 bool share_weights);

}  // namespace hexlm
