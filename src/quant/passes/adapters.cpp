#include "quant/passes/passes.hpp"

#include <cmath>

#include "cpu/cpu.hpp"
#include "engine/sampler.hpp"
#include "quant/rounding/rounding.hpp"

namespace hexlm {
namespace {

/// All ranks share the scale of a row of B, so their sizes go into A, where each has its own.
LowRankUpdate with_even_ranks(const LowRankUpdate& update) {
  Matrix a = update.a.to_matrix();
  Matrix columns = transposed(update.b.to_matrix());
  for (int rank = 0; rank < a.rows; ++rank) {
    const float length = length_of(columns.row(rank));
    for (float& value : columns.row(rank)) value /= length;
    for (float& value : a.row(rank)) value *= length;
  }
  return {float_weight(update.a.name, a), float_weight(update.b.name, transposed(columns))};
}

Window continued(const Window& opening, Sequence& sequence, Sampler& sampler, Reporter& reporter) {
  constexpr int kAnswerTokens = 32;
  Tokens tokens = opening.tokens;
  sequence.rewind(0);
  while (std::ssize(tokens) < std::min(opening.rows() + kAnswerTokens, sequence.context()))
    tokens.push_back(sampler.pick(sequence.forward({std::span(tokens).subspan(sequence.length())}, reporter), tokens));
  return Window::of_text(tokens);
}

}  // namespace

Graph attach_adapters(Graph graph, WeightFormat format) {
  constexpr ValueId kNoMask = -1;
  const auto add_weight = [&](const Weight& weight) {
    graph.weights.push_back(format == WeightFormat::Float ? weight : round_to_nearest(weight, format));
    return Linear{static_cast<WeightId>(graph.weights.size()) - 1};
  };
  std::vector<Node> nodes;
  std::vector<ValueId> moved;  // where each value is now
  ValueId mask = kNoMask;
  for (Node node : graph.nodes) {
    for (ValueId& input : node.inputs) input = moved[input];
    // One mask serves the nodes that are sure to be in one static graph.
    if (mask != kNoMask && (nodes[mask].layer != node.layer || node.is<DeltaRule>())) mask = kNoMask;
    nodes.push_back(node);
    const auto add = [&](const char* name, Op op, std::vector<ValueId> inputs) {
      nodes.push_back({.name = node.name + name,
                       .op = std::move(op),
                       .inputs = std::move(inputs),
                       .layer = node.layer,
                       .of_adapters = true});
      return static_cast<ValueId>(nodes.size()) - 1;
    };
    if (const auto* linear = node.as<Linear>(); linear != nullptr && graph.updates.contains(linear->weight)) {
      const auto plain = static_cast<ValueId>(nodes.size()) - 1;
      const LowRankUpdate update = with_even_ranks(graph.updates.at(linear->weight));
      if (mask == kNoMask) mask = add(".lora_mask", InputRows{kAdapterMask, update.a.rows}, {});
      const ValueId all = add(".lora_a", add_weight(update.a), node.inputs);
      const ValueId chosen = add(".lora_ranks", Gated{Nonlinearity::Identity}, {all, mask});
      add(".adapted", Add{}, {plain, add(".lora_b", add_weight(update.b), {chosen})});
    }
    moved.push_back(static_cast<ValueId>(nodes.size()) - 1);
  }
  for (Output& output : graph.outputs) output.value = moved[output.value];
  graph.updates.clear();
  graph.set_nodes(std::move(nodes));
  return graph;
}

std::vector<Window> adapter_windows(const Graph& graph, const QuantizeJob& job, ThreadPool& pool, Reporter& reporter) {
  constexpr size_t kTextWindows = 4;
  constexpr size_t kAnswerEvery = 4;
  constexpr int kMostRows = 1024;
  std::vector<Window> windows;
  if (graph.adapters.empty()) return windows;
  const std::unique_ptr<Model> model = make_cpu_model(graph, pool);
  const std::unique_ptr<Sequence> sequence = model->start(std::min(kMostRows, graph.max_context));
  Sampler sampler({.temperature = 1, .seed = 0});
  Progress progress(reporter, "writing text with the adapters", std::ssize(graph.adapters));
  WithoutProgress quiet(reporter);
  for (AdapterId adapter = 0; adapter < std::ssize(graph.adapters); ++adapter, progress.advance()) {
    sequence->use_adapter(adapter);
    for (const Window& window : spread(job.windows, kTextWindows))
      windows.push_back(graph.with_adapter(adapter, window));
    for (size_t i = 0; i < job.openings.size(); ++i) {
      const Window& opening = job.openings[i];
      const bool is_answered = i % kAnswerEvery == 0 && opening.inputs.empty();
      windows.push_back(
          graph.with_adapter(adapter, is_answered ? continued(opening, *sequence, sampler, quiet) : opening));
    }
  }
  return windows;
}

}  // namespace hexlm
