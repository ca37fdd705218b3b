#include "quant/math/walk.hpp"

#include "base/functional.hpp"
#include "graph/graph.hpp"

namespace hexlm {

Operands Walker::inputs_of(ValueId id) const {
  Operands inputs;
  for (const ValueId input : nodes[id].inputs) inputs.push_back(&values.at(input));
  return inputs;
}

void Walker::run_up_to(ValueId end, ThreadPool& pool, const NodeObserver& observer) {
  for (; next < end; ++next) {
    const Operands inputs = inputs_of(next);
    const Matrix& output = values[next] = evaluate(*graph, nodes[next], inputs, *window, pool, linear_inputs);
    if (observer) observer({next, nodes[next], inputs, output, *window});
    for (const ValueId input : nodes[next].inputs) {
      if (!keeps_all && !any_reads(nodes.subspan(next + 1), input)) values.erase(input);
    }
  }
}

std::vector<Walker> walkers_for(const Graph& graph, std::span<const Window> windows, LinearInputs linear_inputs) {
  return map_to_vector(windows, [&](const Window& window) { return Walker{&graph, &window, linear_inputs}; });
}

void pass_layer(std::span<Walker> walkers, int layer, ThreadPool& pool, Progress& progress,
                const NodeObserver& observer) {
  for (Walker& walker : walkers) {
    walker.run_up_to(walker.graph->layer(layer).end, pool, observer);
    if (layer == walker.graph->layers()) walker.values.clear();
    progress.advance();
  }
  if (!walkers.empty()) walkers.front().graph->page_out(layer);
}

void walk(const Graph& graph, std::span<const Window> windows, const std::string& label, ThreadPool& pool,
          Reporter& reporter, const NodeObserver& observer, LinearInputs linear_inputs) {
  Progress progress(reporter, label, std::ssize(windows) * (graph.layers() + 2));
  std::vector<Walker> walkers = walkers_for(graph, windows, linear_inputs);
  for (int layer = -1; layer <= graph.layers(); ++layer) pass_layer(walkers, layer, pool, progress, observer);
}

Matrix RoutedRows::take(const Matrix& all) const {
  Matrix taken(0, all.columns);
  for (const int row : rows) taken.append(all.row(row));
  return taken;
}

Matrix RoutedRows::weighted(Matrix taken) const {
  for (int row = 0; row < taken.rows; ++row) {
    for (float& value : taken.row(row)) value *= weights[row];
  }
  return taken;
}

RoutedRows routing_to(const Experts& op, int expert, const Matrix& logits) {
  RoutedRows routing;
  std::vector<Route> routes(op.chosen);
  for (int row = 0; row < logits.rows; ++row) {
    op.route(logits.row(row), routes);
    const auto route = std::ranges::find(routes, expert, &Route::expert);
    if (route == routes.end()) continue;
    routing.rows.push_back(row);
    routing.weights.push_back(route->weight);
  }
  return routing;
}

void walk_expert(const Graph& graph, const Node& node, int expert, Matrix x, LinearInputs linear_inputs,
                 ThreadPool& pool, const NodeObserver& observer) {
  const std::vector<Node> nodes = expand_expert(graph, node, expert);
  const Window none;
  Walker walker{&graph, &none, linear_inputs, nodes, /*next=*/1};
  walker.values[0] = std::move(x);
  walker.run_up_to(static_cast<ValueId>(nodes.size()), pool, observer);
}

}  // namespace hexlm
