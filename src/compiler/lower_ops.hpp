#pragma once

#include "compiler/interface.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Appends the layers from `first` up to, but without, `end`. Layer Graph::layers() is the head, which stands alone.
void lower_layers(const Graph& graph, int first, int end, const GraphInterface& interface, StaticGraph& target);

}  // namespace hexlm
