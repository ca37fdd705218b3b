#include "graph/routing.hpp"

#include <cmath>

namespace hexlm {

void route(const Experts& op, std::span<const float> logits, std::span<Route> routes) {
  const int experts = static_cast<int>(logits.size());
  for (int turn = 0; turn < op.chosen; ++turn) {
    const auto is_left = [&](int expert) {
      return std::ranges::count(routes.first(turn), expert, &Route::expert) == 0;
    };
    int best = -1;
    for (int expert = 0; expert < experts; ++expert) {
      if (is_left(expert) && (best < 0 || logits[expert] > logits[best])) best = expert;
    }
    float sum = 0;
    for (int expert = 0; expert < experts; ++expert) {
      const float gap = logits[best] - logits[expert];
      const bool too_far = gap / std::max(std::abs(logits[expert]), logits[best]) > op.margin;
      if (is_left(expert) && !too_far) sum += std::exp(-gap);
    }
    routes[turn] = {best, 1 / sum};
  }
}

}  // namespace hexlm
