#include "quant/passes/passes.hpp"

#include "quant/rounding/rounding.hpp"

namespace hexlm {
namespace {

// The windows that each pass takes. Only rounding to 4 bits gains from all of them.
constexpr int kRoundingWindows = 48;
constexpr int kInt8RoundingWindows = 16;
constexpr int kCurvatureWindows = 10;
constexpr int kBalanceWindows = 4;
constexpr int kNarrowingWindows = 4;
constexpr int kRangeWindows = 8;

/// The largest activations are those of a sequence's first token, and they depend on which it is. So the start of
/// every window counts, though not all of the rest.
std::vector<Window> range_windows(const Graph& graph, const QuantizeJob& job) {
  constexpr size_t kStartRows = 8;
  std::vector<Window> chosen = graph.takes(kTokens) ? spread(job.windows, kRangeWindows) : job.windows;
  chosen.insert(chosen.end(), job.openings.begin(), job.openings.end());
  if (!graph.takes(kTokens)) return chosen;
  for (const Window& window : job.windows) {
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

bool uses_4_bits(const Recipe& recipe, const Graph& graph) {
  return std::ranges::any_of(recipe.formats(graph), [](WeightFormat format) { return block_of(format) != 0; });
}

}  // namespace

CalibrationSize calibration_size(const Graph& graph, const Recipe& recipe, Method method) {
  const int rounding = uses_4_bits(recipe, graph) ? kRoundingWindows : kInt8RoundingWindows;
  return {method == Method::Gptq ? rounding : kRangeWindows, std::min(512, graph.max_context)};
}

Graph quantize_graph(Graph graph, const QuantizeJob& job, const WeightStore& store, const Journal& journal,
                     ThreadPool& pool, Reporter& reporter, Pass first, Pass last) {
  const auto& [recipe, method, windows, openings] = job;
  for (const auto* group : {&windows, &openings}) {
    for (const Window& window : *group) {
      for (const Token token : window.tokens) graph.check_token(token);
    }
  }
  const auto runs = [&](Pass pass) { return first <= pass && pass <= last; };
  const bool fits = method == Method::Gptq;
  if (runs(Pass::Rotate) && fits) rotate(graph, store, pool, reporter);
  if (runs(Pass::Balance) && fits) balance_mlps(graph, spread(windows, kBalanceWindows), store, pool, reporter);
  if (runs(Pass::Round) && !fits) {
    lift_imported_channels(graph);
    round_to_nearest(graph, recipe.formats(graph), pool, reporter);
  } else if (runs(Pass::Round)) {
    const std::vector<double> sensitivities =
        uses_4_bits(recipe, graph)
            ? measure_curvatures(graph, spread(windows, kCurvatureWindows), journal, pool, reporter)
            : std::vector<double>();
    graph = round_layer_by_layer(graph, recipe.formats(graph, sensitivities), windows, journal, pool, reporter);
  }
  if (runs(Pass::Calibrate)) calibrate_ranges(graph, range_windows(graph, job), pool, reporter);
  if (runs(Pass::Narrow) && recipe.activation_kl > 0)
    narrow_activations(graph, recipe, spread(windows, kNarrowingWindows), pool, reporter);
  return graph;
}

}  // namespace hexlm
