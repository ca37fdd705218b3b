#pragma once

#include "compiler/plan.hpp"

// What Qualcomm's compiler makes of a layer. The factors are fitted to QAIRT 2.51's binaries.
namespace hexlm {

inline constexpr int64_t kBytesOfAnyGraph = 36'000;

struct LayerSizes {
  int64_t binary = 0;
  int64_t compiler = 0;  // the memory that it holds until the binary is saved
};

/// Over all the graphs that the plan's layout gives the layer.
LayerSizes predict_sizes(const Graph& graph, int layer, const Plan& plan, double int8_budget);

}  // namespace hexlm
