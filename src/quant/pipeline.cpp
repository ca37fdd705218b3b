#include "quant/pipeline.hpp"

#include "quant/balance.hpp"
#include "quant/layerwise.hpp"
#include "quant/nearest.hpp"
#include "quant/ranges.hpp"
#include "quant/rotate.hpp"
#include "quant/scales.hpp"

namespace hexlm {
namespace {

// The windows that each pass takes. Only rounding gains from all of them.
constexpr int kRoundingWindows = 48;
constexpr int kCurvatureWindows = 12;
constexpr int kBalanceWindows = 4;
constexpr int kRangeWindows = 8;

std::vector<Window> spread(const std::vector<Window>& windows, size_t count) {
  if (windows.size() <= count) return windows;
  std::vector<Window> some;
  for (size_t i = 0; i < count; ++i) some.push_back(windows[i * windows.size() / count]);
  return some;
}

/// The largest activations are those of a sequence's first token, and they depend on which it is. So the start of
/// every window counts, though not all of the rest.
std::vector<Window> range_windows(const std::vector<Window>& windows) {
  constexpr size_t kStartRows = 8;
  std::vector<Window> chosen = spread(windows, kRangeWindows);
  for (const Window& window : windows) {
    chosen.push_back(Window::of_text(std::span(window.tokens).first(std::min(kStartRows, window.tokens.size()))));
  }
  return chosen;
}

void lift_imported_channels(Graph& graph) {
  for (Weight& weight : graph.weights) {
    if (weight.format == WeightFormat::Float) continue;
    IntegerMatrix integers = unpack_weight(weight);
    lift_dead_channels(integers);
    weight = pack_weight(weight.name, integers);
  }
}

}  // namespace

CalibrationSize calibration_size(const Graph& graph, Method method) {
  return {method == Method::Gptq ? kRoundingWindows : kRangeWindows, std::min(512, graph.max_context)};
}

Graph quantize_graph(Graph graph, const Recipe& recipe, Method method, const std::vector<Window>& windows,
                     const fs::path& scratch, ThreadPool& pool, Reporter& reporter) {
  for (const Window& window : windows) {
    for (const Token token : window.tokens) graph.check_token(token);
  }
  if (method == Method::Nearest) {
    lift_imported_channels(graph);
    round_to_nearest(graph, recipe.formats(graph), pool, reporter);
  } else {
    const WeightStore store(scratch);
    rotate(graph, store, pool, reporter);
    balance_mlps(graph, spread(windows, kBalanceWindows), store, pool, reporter);
    const Curvatures curvatures = measure_curvatures(graph, spread(windows, kCurvatureWindows), pool, reporter);
    std::vector<double> sensitivities(graph.weights.size());
    for (const auto& [id, curvature] : curvatures) sensitivities[id] = curvature.sensitivity;
    graph = round_layer_by_layer(graph, recipe.formats(graph, sensitivities), curvatures, windows, pool, reporter);
  }
  calibrate_ranges(graph, range_windows(windows), pool, reporter);
  return graph;
}

}  // namespace hexlm
