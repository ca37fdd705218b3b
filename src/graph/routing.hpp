#pragma once

#include <span>

#include "graph/ops.hpp"

namespace hexlm {

struct Route {
  int expert = 0;
  float weight = 0;
};

/// Picks `op.chosen` experts for one row, by the sparsemixer rule: the best that is left, weighted by a softmax over
/// those that are left and within the margin of it. The weights are not renormalized.
void route(const Experts& op, std::span<const float> logits, std::span<Route> routes);

}  // namespace hexlm
