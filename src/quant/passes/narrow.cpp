#include "quant/passes/passes.hpp"

#include "npu/encoding.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"

namespace hexlm {
namespace {

/// Rounding to a step leaves an error whose mean square is a twelfth of the step's.
double rounding_divergence(Range range, const Matrix& gradient) {
  const double step = Encoding::covering(range, 8).scale;
  return step * step / 12 * inner_product(gradient, gradient) / 2;
}

}  // namespace

void narrow_activations(Graph& graph, const Recipe& recipe, std::span<const Window> windows, ThreadPool& pool,
                        Reporter& reporter) {
  int rows = 0;
  for (const Window& window : windows) rows += window.rows();
  std::vector<double> costs(graph.size());
  const auto visit = [&](const NodeGradients& at) {
    const Node& node = graph.nodes[at.id];
    const auto* linear = node.as<Linear>();
    if (linear == nullptr || node.of_adapters || !recipe.allows_8_bit_activations(graph.weights[linear->weight]))
      return;
    costs[at.id] += rounding_divergence(graph.nodes[node.inputs[0]].range, at.of_inputs[0]) / rows;
    costs[at.id] += rounding_divergence(node.range, at.of_output) / rows;
  };
  backpropagate(graph, windows, {"choosing 8-bit activations", drawn_loss(graph, pool), visit}, pool, reporter);

  // No gradient reaches the logits or a router, which therefore keep their bits.
  std::vector<ValueId> candidates;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (costs[id] > 0) candidates.push_back(id);
  }
  std::ranges::stable_sort(candidates, {}, [&](ValueId id) {
    return costs[id] / graph.nodes[id].width / graph.nodes[graph.nodes[id].inputs[0]].width;
  });
  constexpr double kCosinePerKl = 0.1;  // what embeddings may lose
  double left = recipe.activation_kl * (graph.gives(kLogits) ? 1 : kCosinePerKl);
  for (const ValueId id : candidates) {
    if (costs[id] > left) continue;
    left -= costs[id];
    std::get<Linear>(graph.nodes[id].op).activation_bits = 8;
  }
}

std::vector<ValueId> kept_at_16_bits(const Graph& graph) {
  std::vector<ValueId> wide;
  bool any_narrow = false;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const auto* linear = graph.nodes[id].as<Linear>();
    if (linear != nullptr ? linear->activation_bits == 16 : graph.nodes[id].is<Experts>()) wide.push_back(id);
    any_narrow = any_narrow || (linear != nullptr && linear->activation_bits == 8);
  }
  return any_narrow ? wide : std::vector<ValueId>();
}

}  // namespace hexlm
