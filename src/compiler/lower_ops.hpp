#pragma once

#include "compiler/interface.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Appends the layers from `first` up to, but without, `end`. Layer Graph::layers() is the head, which stands alone.
/// Only the last may have experts: the graph then ends with all that MixExperts needs.
void lower_layers(const Graph& graph, int first, int end, const GraphInterface& interface, StaticGraph& target);

void lower_expert(const Graph& graph, ValueId experts, int expert, const GraphInterface& interface,
                  StaticGraph& target);

/// The value that the experts' output is added to.
ValueId stream_before_experts(const Graph& graph, ValueId experts);

}  // namespace hexlm
