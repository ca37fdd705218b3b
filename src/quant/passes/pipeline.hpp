#pragma once

#include "base/choices.hpp"
#include "quant/calibration/calibration.hpp"
#include "quant/recipe.hpp"
#include "quant/storage/store.hpp"

namespace hexlm {

enum class Method { Gptq, Nearest };
inline const Choices<Method> kMethods = {"the method", {{"gptq", Method::Gptq}, {"nearest", Method::Nearest}}};

/// The passes from a checkpoint to a package, in their order. The quantizer has all but the first.
/// Method::Nearest neither rotates nor balances, and only a recipe with 8-bit activations narrows.
enum class Pass { Import, Rotate, Balance, Round, Calibrate, Narrow };

/// How much text the method is worth giving.
CalibrationSize calibration_size(const Graph& graph, const Recipe& recipe, Method method);

struct QuantizeJob {
  Recipe recipe;
  Method method = Method::Gptq;
  std::vector<Window> windows;
  std::vector<Window> openings;  // of other kinds of text or pictures, which the ranges must hold too
};

/// Runs the passes from `first` to `last`. All of them take a float graph to a quantized and calibrated one.
Graph quantize_graph(Graph graph, const QuantizeJob& job, const WeightStore& store, const Journal& journal,
                     ThreadPool& pool, Reporter& reporter, Pass first = Pass::Rotate, Pass last = Pass::Narrow);

}  // namespace hexlm
