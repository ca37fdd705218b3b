#include "quant/walk.hpp"

namespace hexlm {

Matrix run_layer(const Graph& graph, int layer, const Matrix& stream, const Window& window, ThreadPool& pool,
                 const NodeObserver& observer) {
  const auto [first, end] = graph.layer(layer);
  std::vector<Matrix> values(end - first);
  for (ValueId id = first; id < end; ++id) {
    Operands inputs;
    for (const ValueId input : graph.nodes[id].inputs)
      inputs.push_back(input < first ? &stream : &values[input - first]);
    values[id - first] = evaluate(graph, graph.nodes[id], inputs, window, pool);
    if (observer) observer(id, inputs, values[id - first]);
  }
  return std::move(values.back());
}

}  // namespace hexlm
