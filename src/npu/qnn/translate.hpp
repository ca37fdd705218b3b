#pragma once

#include "npu/qnn/library.hpp"
#include "npu/qnn/metadata.hpp"
#include "npu/static_graph.hpp"

namespace hexlm::qnn {

/// Adds the graph's tensors and nodes to an empty QNN graph, each node after QNN's validator has passed it.
GraphSignature translate(const StaticGraph& graph, const std::vector<Weight>& weights, const Backend& backend,
                         Handle target);

}  // namespace hexlm::qnn
