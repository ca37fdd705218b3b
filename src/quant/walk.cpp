#include "quant/walk.hpp"

#include <set>

namespace hexlm {

int effective_rows(std::span<const Window> windows) {
  constexpr int kMostRepeats = 8;  // on average; prose of calibration's length has about 5
  std::set<Token> distinct;
  constexpr int kAlikePatches = 4;  // neighbours say much the same
  int rows = 0;
  int embedded = 0;
  for (const Window& window : windows) {
    distinct.insert(window.tokens.begin(), window.tokens.end());
    rows += window.rows();
    embedded += window.inputs.rows;
  }
  return std::min(rows, kMostRepeats * static_cast<int>(distinct.size()) + embedded / kAlikePatches);
}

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

void run_expert(const Graph& graph, std::span<const Node> nodes, Matrix x, LinearInputs linear_inputs, ThreadPool& pool,
                const NodeObserver& observer) {
  std::vector<Matrix> values(nodes.size());
  values[0] = std::move(x);
  for (ValueId id = 1; id < std::ssize(nodes); ++id) {
    Operands inputs;
    for (const ValueId input : nodes[id].inputs) inputs.push_back(&values[input]);
    values[id] = evaluate(graph, nodes[id], inputs, {}, pool, linear_inputs);
    observer(id, inputs, values[id]);
  }
}

void pass_layer(const Graph& graph, int layer, std::span<const Window> windows, std::vector<Matrix>& streams,
                ThreadPool& pool, Progress& progress, const NodeObserver& observer) {
  streams.resize(windows.size());
  for (size_t i = 0; i < windows.size(); ++i) {
    streams[i] = run_layer(graph, layer, streams[i], windows[i], pool, observer);
    if (layer == graph.layers()) streams[i] = {};
    progress.advance();
  }
  graph.page_out(layer);
}

}  // namespace hexlm
