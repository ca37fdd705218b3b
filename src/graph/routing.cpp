#include "graph/graph.hpp"

#include <fmt/format.h>

#include <cmath>

namespace hexlm {

std::string_view name_of(Routing routing) {
  return std::array{"sparsemixer", "softmax", "softmax_of_chosen"}.at(static_cast<size_t>(routing));
}

void Experts::route(std::span<const float> logits, std::span<Route> routes) const {
  const auto is_among_best = [&](int expert, int count) {
    return std::ranges::count(routes.first(count), expert, &Route::expert) > 0;
  };
  for (int turn = 0; turn < chosen; ++turn) {
    int best = -1;
    for (int expert = 0; expert < std::ssize(logits); ++expert) {
      if (!is_among_best(expert, turn) && (best < 0 || logits[expert] > logits[best])) best = expert;
    }
    routes[turn].expert = best;
  }
  for (int turn = 0; turn < chosen; ++turn) {
    const float own = logits[routes[turn].expert];
    const auto competes = [&](int expert) {
      if (routing != Routing::SparseMixer) return routing == Routing::Softmax || is_among_best(expert, chosen);
      const bool too_far = (own - logits[expert]) / std::max(std::abs(logits[expert]), own) > margin;
      return !is_among_best(expert, turn) && !too_far;
    };
    float sum = 0;
    for (int expert = 0; expert < std::ssize(logits); ++expert)
      sum += competes(expert) ? std::exp(logits[expert] - own) : 0;
    routes[turn].weight = 1 / sum;
  }
}

std::vector<Node> expand_expert(const Graph& graph, const Node& node, int expert) {
  const Experts& op = *node.as<Experts>();
  const auto& [gate, up, down] = op.experts[expert];
  const int inner = graph.weights[gate].rows;
  const auto name = [&](const char* part) { return fmt::format("{}.experts.{}.{}", node.name, expert, part); };
  std::vector<Node> nodes = {graph.nodes[node.inputs[0]],
                             {name("gate"), Linear{gate}, {0}, node.layer, inner},
                             {name("up"), Linear{up}, {0}, node.layer, inner},
                             {name("gated"), Gated{op.nonlinearity}, {1, 2}, node.layer, inner},
                             {name("down"), Linear{down}, {3}, node.layer, node.width}};
  for (size_t i = 0; i < op.inner.size(); ++i) nodes.at(i + 1).range = op.inner[i];
  return nodes;
}

}  // namespace hexlm
