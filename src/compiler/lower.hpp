#pragma once

#include "compiler/plan.hpp"
#include "npu/program.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

struct Lowered {
  Program program;                  // its schedules stand in the order of the layout's shapes
  std::vector<StaticGraph> graphs;  // in the order of their contexts
};

/// Turns a quantized and calibrated graph into static ones: in each shard one for each shape of the layout, and one for
/// each expert; and those of the head. The residual stream and all that is added to it are outputs, so that the graphs
/// that ship can be checked layer by layer.
Lowered lower(const Graph& graph, const Plan& plan);

std::string expert_graph_name(int layer, int expert);

/// Only the graph of one shape for the layers from `first` up to, but without, `end`.
StaticGraph lower_part(const Graph& graph, const Plan& plan, const ChunkShape& shape, int first, int end);

}  // namespace hexlm
