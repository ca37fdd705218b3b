#pragma once

#include "graph/graph.hpp"

namespace hexlm::test {

inline Matrix evaluate_plainly(const Graph& graph, const Node& node, const Operands& inputs, const Window& window) {
  return std::visit([&](const auto& op) { return op.define({graph, inputs, window}); }, node.op);
}

/// An output for every row, by the ops' plain definitions.
inline Matrix evaluate_plainly(const Graph& graph, const Window& window, size_t output = 0) {
  std::vector<Matrix> values(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    Operands inputs;
    for (const ValueId input : graph.nodes[id].inputs) inputs.push_back(&values[input]);
    values[id] = evaluate_plainly(graph, graph.nodes[id], inputs, window);
  }
  return values[graph.outputs[output].value];
}

}  // namespace hexlm::test
