#pragma once

#include "quant/calibration.hpp"
#include "quant/recipe.hpp"

namespace hexlm {

enum class Method { Gptq, Nearest };

/// How much text the method is worth giving.
CalibrationSize calibration_size(const Graph& graph, Method method);

/// The passes from a float graph to a quantized and calibrated one, in their order. `scratch` is a folder on disk.
Graph quantize_graph(Graph graph, const Recipe& recipe, Method method, const std::vector<Window>& windows,
                     const fs::path& scratch, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
