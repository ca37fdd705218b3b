#pragma once

#include <functional>
#include <map>

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

/// What a node has just computed.
struct NodeResult {
  ValueId id;
  const Node& node;
  const Operands& inputs;
  const Matrix& output;
  const Window& window;
};

using NodeObserver = std::function<void(const NodeResult&)>;

/// One window on its way through a graph, in float. A copy goes on from the same place.
struct Walker {
  const Graph* graph;
  const Window* window;
  LinearInputs linear_inputs = LinearInputs::Float;
  std::span<const Node> nodes = graph->nodes;  // or those of one expert
  ValueId next = 0;
  std::map<ValueId, Matrix> values;  // each goes with its last reader, unless it `keeps_all`
  bool keeps_all = false;

  const Matrix& operator[](ValueId id) const { return values.at(id); }
  Operands inputs_of(ValueId id) const;

  void run_up_to(ValueId end, ThreadPool& pool, const NodeObserver& observer = {});
};

std::vector<Walker> walkers_for(const Graph& graph, std::span<const Window> windows,
                                LinearInputs linear_inputs = LinearInputs::Float);

/// Takes each walker through one layer, and then pages that layer out. Behind the head they keep nothing.
void pass_layer(std::span<Walker> walkers, int layer, ThreadPool& pool, Progress& progress,
                const NodeObserver& observer = {});

/// Takes the windows through the whole graph, a layer at a time.
void walk(const Graph& graph, std::span<const Window> windows, const std::string& label, ThreadPool& pool,
          Reporter& reporter, const NodeObserver& observer, LinearInputs linear_inputs = LinearInputs::Float);

/// The rows of a window that go to one expert.
struct RoutedRows {
  std::vector<int> rows;
  std::vector<float> weights;  // of the expert's output

  Matrix take(const Matrix& all) const;
  Matrix weighted(Matrix taken) const;
};

RoutedRows routing_to(const Experts& op, int expert, const Matrix& logits);

/// Takes the rows `x` through one expert of the node.
void walk_expert(const Graph& graph, const Node& node, int expert, Matrix x, LinearInputs linear_inputs,
                 ThreadPool& pool, const NodeObserver& observer);

}  // namespace hexlm
