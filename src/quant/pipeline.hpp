#pragma once

#include "quant/calibration.hpp"
#include "quant/recipe.hpp"
#include "quant/store.hpp"

namespace hexlm {

enum class Method { Gptq, Nearest };

/// How much text the method is worth giving.
CalibrationSize calibration_size(const Graph& graph, const Recipe& recipe, Method method);

struct QuantizeJob {
  Recipe recipe;
  Method method;
  std::vector<Window> windows;
  std::vector<Window> openings;  // of other kinds of text, which the ranges must hold too
};

/// The passes from a float graph to a quantized and calibrated one, in their order.
Graph quantize_graph(Graph graph, const QuantizeJob& job, const WeightStore& store, const Journal& journal,
                     ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
