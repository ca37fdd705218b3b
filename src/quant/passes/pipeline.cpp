#include "quant/passes/passes.hpp"

#include "base/steps.hpp"
#include "quant/rounding/rounding.hpp"

namespace hexlm {
namespace {

// The windows that each pass takes. Only rounding to 4 bits gains from all of them.
constexpr int kRoundingWindows = 48;
constexpr int kLargeRoundingWindows = 24;
constexpr int kInt8RoundingWindows = 16;
constexpr int kCurvatureWindows = 10;
constexpr int kLargeCurvatureWindows = 6;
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

// Times are in that of one window's way through the model in int8.
constexpr double kTimeToMeasure = 4.5;  // a window
double time_to_round(size_t windows) { return 40 + 3 * static_cast<double>(windows); }

size_t curvature_windows(const Graph& graph) { return is_large(graph) ? kLargeCurvatureWindows : kCurvatureWindows; }

Graph fit_weights(const Graph& graph, const QuantizeJob& job, const WeightStore& store, const Journal& journal,
                  ThreadPool& pool, Reporter& reporter) {
  if (!uses_4_bits(job.recipe, graph))
    return round_layer_by_layer(graph, graph, job.recipe.formats(graph), job.windows, journal, pool, reporter);
  const std::vector<Window> measured = spread(job.windows, curvature_windows(graph));
  Steps steps(reporter, {1, kTimeToMeasure * static_cast<double>(measured.size()), time_to_round(job.windows.size())});
  Graph guide = int8_stand_in(graph, store, pool, steps);
  steps.next();
  const std::vector<WeightFormat> formats =
      job.recipe.formats(graph, measure_curvatures(guide, measured, journal, pool, steps));
  steps.next();
  for (size_t id = 0; id < formats.size(); ++id) {
    if (block_of(formats[id]) == 0) guide.weights[id] = graph.weights[id];  // int8 cannot stand in beside int8
  }
  return round_layer_by_layer(graph, guide, formats, job.windows, journal, pool, steps);
}

}  // namespace

CalibrationSize calibration_size(const Graph& graph, const Recipe& recipe, Method method) {
  const int rounding = !uses_4_bits(recipe, graph) ? kInt8RoundingWindows
                       : is_large(graph)           ? kLargeRoundingWindows
                                                   : kRoundingWindows;
  return {method == Method::Gptq ? rounding : kRangeWindows, std::min(512, graph.max_context)};
}

double expected_time(Pass pass, const Graph& graph, const QuantizeJob& job, size_t windows) {
  const bool fits = job.method == Method::Gptq;
  const size_t measured = uses_4_bits(job.recipe, graph) ? std::min(windows, curvature_windows(graph)) : 0;
  switch (pass) {
    case Pass::Import: return 0;
    case Pass::Rotate: return fits ? 5 : 0;
    case Pass::Balance: return fits ? 10 : 0;
    case Pass::Round: return fits ? kTimeToMeasure * static_cast<double>(measured) + time_to_round(windows) : 2;
    case Pass::Calibrate: return 12;
    case Pass::Narrow: return job.recipe.activation_kl > 0 ? 25 : 0;
  }
  return 0;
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
  const auto time_of = [&](Pass pass) { return runs(pass) ? expected_time(pass, graph, job, job.windows.size()) : 0; };
  Steps steps(reporter, {time_of(Pass::Rotate), time_of(Pass::Balance), time_of(Pass::Round), time_of(Pass::Calibrate),
                         time_of(Pass::Narrow)});
  if (runs(Pass::Rotate) && fits) rotate(graph, store, pool, steps);
  steps.next();
  if (runs(Pass::Balance) && fits) balance_mlps(graph, spread(windows, kBalanceWindows), store, pool, steps);
  steps.next();
  if (runs(Pass::Round) && !fits) {
    lift_imported_channels(graph);
    round_to_nearest(graph, recipe.formats(graph), pool, steps);
  } else if (runs(Pass::Round)) {
    graph = fit_weights(graph, job, store, journal, pool, steps);
  }
  if (runs(Pass::Round)) graph = attach_adapters(std::move(graph), WeightFormat::Int8);
  steps.next();
  // Once rotated and balanced, inputs have no outliers that would take int8's steps.
  if (runs(Pass::Calibrate)) {
    std::vector<Window> chosen = range_windows(graph, job);
    std::ranges::move(adapter_windows(graph, job, pool, steps), std::back_inserter(chosen));
    calibrate_ranges(graph, chosen, pool, steps, fits ? LinearInputs::Int8 : LinearInputs::Float);
  }
  steps.next();
  if (runs(Pass::Narrow) && recipe.activation_kl > 0)
    narrow_activations(graph, recipe, spread(windows, kNarrowingWindows), pool, steps);
  return graph;
}

}  // namespace hexlm
