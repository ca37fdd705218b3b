#include "graph/graph.hpp"

#include <fmt/format.h>

#include <cmath>

namespace hexlm {

void Experts::route(std::span<const float> logits, std::span<Route> routes) const {
  for (int turn = 0; turn < chosen; ++turn) {
    const auto is_left = [&](int expert) {
      return std::ranges::count(routes.first(turn), expert, &Route::expert) == 0;
    };
    int best = -1;
    for (int expert = 0; expert < std::ssize(logits); ++expert) {
      if (is_left(expert) && (best < 0 || logits[expert] > logits[best])) best = expert;
    }
    float sum = 0;
    for (int expert = 0; expert < std::ssize(logits); ++expert) {
      const float gap = logits[best] - logits[expert];
      const bool too_far = gap / std::max(std::abs(logits[expert]), logits[best]) > margin;
      if (is_left(expert) && !too_far) sum += std::exp(-gap);
    }
    routes[turn] = {best, 1 / sum};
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
