#include "quant/rounding/rounding.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <optional>

#include "base/functional.hpp"
#include "graph/graph.hpp"
#include "quant/calibration/calibration.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"
#include "quant/rounding/fit.hpp"

namespace hexlm {
namespace {

constexpr const char* kStreamsEntry = "streams";
constexpr float kOtherRows = 0.1;  // what rows that are not routed to an expert count, of its even share

/// The few tokens with a huge stream are attention's sinks. All others look at them, so an error in their values costs
/// many times what it does in the rest of the window.
void weigh_sinks(Examples& examples, const Matrix& stream) {
  constexpr float kHuge = 4;
  constexpr float kTimesTheRest = 16;  // by their gradients, 10 to 30 in SmolLM2-1.7B
  constexpr size_t kMostSinks = 16;    // more are another kind of row, such as a picture's
  const std::vector<int> sinks = long_rows(stream, kHuge);
  if (sinks.size() > kMostSinks) return;
  for (const int row : sinks)
    examples.weigh(row, kTimesTheRest * static_cast<float>(stream.rows) / static_cast<float>(sinks.size()));
}

/// What an expert's down projection gets for the rows `x`.
Matrix expert_inner(const Graph& graph, const Node& node, int expert, Matrix x, ThreadPool& pool) {
  const std::vector<Node> nodes = expand_expert(graph, node, expert);
  const ValueId inner = nodes.back().inputs[0];
  const Window none;
  Walker walker{&graph, &none, LinearInputs::Int8, nodes, /*next=*/1, {{0, std::move(x)}}};
  walker.run_up_to(inner + 1, pool);
  return std::move(walker.values.at(inner));
}

/// Quantized weights get int8 inputs, which is faster, and what the CPU will give them.
class LayerwiseRounding {
 public:
  LayerwiseRounding(const Graph& graph, const Graph& guide, const std::vector<WeightFormat>& formats,
                    std::span<const Window> windows, const Journal& journal, ThreadPool& pool)
      : original_(graph),
        guide_(guide),
        rounded_(graph),
        formats_(formats),
        windows_(windows),
        journal_(journal),
        pool_(pool),
        exact_(walkers_for(guide, windows, LinearInputs::Int8)),
        actual_(walkers_for(rounded_, windows, LinearInputs::Int8)) {}

  Graph run(Reporter& reporter) && {
    const int layers = original_.layers();
    const int first = resume();
    Progress progress(reporter, "quantizing layers", layers, ProgressUnit::Steps, std::clamp(first, 0, layers));
    Stopwatch since_saved;
    for (int layer = first; layer <= layers; ++layer) {
      round_layer(layer, progress);
      save_weights(layer);
      if (layer < layers) run_up_to(original_.layer(layer).end, progress);
      if (layer == layers || since_saved.seconds() >= journal_.seconds_at_risk) {
        save_streams(layer);
        since_saved = {};
      }
      original_.page_out(layer);
      guide_.page_out(layer);
      rounded_.page_out(layer);
      progress.advance(layer < 0 || layer == layers ? 0 : 1);
    }
    return std::move(rounded_);
  }

 private:
  bool is_due(WeightId id) const { return rounded_.weights[id].format != formats_[id]; }

  /// Each thread takes whole windows, which leaves it nothing to wait for.
  void run_up_to(ValueId end, Progress& progress) {
    const int count = static_cast<int>(windows_.size());
    for (int first = 0; first < count; first += 4 * pool_.size(), progress.advance(0)) {
      pool_.for_each(std::min(4 * pool_.size(), count - first), [&](int task, int /*thread*/) {
        ThreadPool alone(1);
        exact_[first + task].run_up_to(end, alone);
        actual_[first + task].run_up_to(end, alone);
      });
    }
  }

  void round_layer(int layer, Progress& progress) {
    for (auto [id, end] = original_.layer(layer); id < end; ++id) {
      const Node& node = original_.nodes[id];
      const std::vector<WeightId> weights = weights_of(node.op);
      if (std::ranges::none_of(weights, [&](WeightId weight) { return is_due(weight); })) continue;
      // A lookup has no inputs to fit to, and an int8 head has too little error to be worth its size.
      if (node.is<Embed>() || node.is<LookUp>() ||
          (id + 1 == original_.size() && formats_[weights[0]] == WeightFormat::Int8)) {
        rounded_.weights[weights[0]] = round_to_nearest(original_.weights[weights[0]], formats_[weights[0]]);
        continue;
      }
      run_up_to(id, progress);
      if (node.is<Experts>()) {
        round_experts(id, progress);
      } else if (const std::optional<ValueId> stream = stream_beside(id); stream || ends_normed_branch(id)) {
        round_writer(node, stream, progress);
      } else {
        round_readers(node.inputs[0], layer, progress);
      }
    }
  }

  static std::string entry_for(int layer) { return fmt::format("layer{}", layer); }

  void save_weights(int layer) {
    const NodeSpan span = original_.layer(layer);
    TensorMap weights;
    for (ValueId id = span.first; id < span.end; ++id) {
      for (const WeightId weight : weights_of(original_.nodes[id].op)) {
        const auto has_it = [&](const Node& node) { return std::ranges::count(weights_of(node.op), weight) > 0; };
        const bool is_saved = std::ranges::any_of(std::span(original_.nodes).first(span.first), has_it);
        if (!is_saved && formats_[weight] != WeightFormat::Float)
          weights[std::to_string(weight)] = rounded_.weights[weight].data;
      }
    }
    journal_.write(entry_for(layer), std::move(weights));
    map_layer(layer);
  }

  /// The streams behind a layer say how far the run has come.
  void save_streams(int layer) {
    TensorMap streams = {{"layer", Tensor::copy_of(DType::I32, {1}, std::vector{layer})}};
    for (size_t i = 0; layer < original_.layers() && i < windows_.size(); ++i) {
      for (const auto& [id, value] : exact_[i].values) streams[fmt::format("exact{}.{}", i, id)] = tensor_of(value);
      for (const auto& [id, value] : actual_[i].values) streams[fmt::format("actual{}.{}", i, id)] = tensor_of(value);
    }
    journal_.write(kStreamsEntry, std::move(streams));
  }

  void map_layer(int layer) {
    for (const auto& [name, tensor] : journal_.read(entry_for(layer))) {
      const WeightId id = std::stoi(name);
      rounded_.weights[id].format = formats_[id];
      rounded_.weights[id].data = tensor;
    }
  }

  /// Returns the first layer that is left to do.
  int resume() {
    if (!journal_.has(kStreamsEntry)) return -1;
    const TensorMap streams = journal_.read(kStreamsEntry);
    const int last = values_of<int>(streams.at("layer")).front();
    for (int layer = -1; layer <= last; ++layer) map_layer(layer);
    for (size_t i = 0; i < windows_.size(); ++i) {
      const ValueId next = exact_[i].next = actual_[i].next = original_.layer(last).end;
      for (ValueId id = 0; id < next; ++id) {
        if (!streams.contains(fmt::format("exact{}.{}", i, id))) continue;
        exact_[i].values[id] = matrix_of(streams.at(fmt::format("exact{}.{}", i, id)));
        actual_[i].values[id] = matrix_of(streams.at(fmt::format("actual{}.{}", i, id)));
      }
    }
    return last + 1;
  }

  /// The residual stream that the linear's output is added to, if no other linear reads its input.
  std::optional<ValueId> stream_beside(ValueId id) const {
    const std::vector<ValueId> readers = original_.readers(id);
    const auto is_linear = [&](ValueId reader) { return original_.nodes[reader].is<Linear>(); };
    if (readers.size() != 1 || !original_.nodes[readers[0]].is<Add>() ||
        std::ranges::count_if(original_.readers(original_.nodes[id].inputs[0]), is_linear) != 1) {
      return std::nullopt;
    }
    const ValueId other = std::ranges::min(original_.nodes[readers[0]].inputs);
    return other < id ? std::optional(other) : std::nullopt;
  }

  bool ends_normed_branch(ValueId id) const {
    return std::ranges::any_of(original_.nodes, [&](const Node& sum) {
      return adds_normed_branch(original_.nodes, sum) && original_.nodes[sum.inputs[1]].inputs[0] == id;
    });
  }

  Moments moments_of(int input_width, int missing_width, const ExamplesOf& examples_of, Progress& progress) const {
    return sum_moments(static_cast<int>(windows_.size()), input_width, missing_width, examples_of, pool_, progress);
  }

  /// The stream that is normalized to give `input`, if attention's values are made from that.
  std::optional<ValueId> stream_before_values(ValueId input) const {
    const auto takes_values = [&](const Node& node) {
      return node.is<Attention>() && original_.nodes[node.inputs[2]].inputs == std::vector{input};
    };
    const ValueId norm = original_.nodes[input].is<Hadamard>() ? original_.nodes[input].inputs[0] : input;
    const std::vector<ValueId>& sources = original_.nodes[norm].inputs;
    if (sources.size() != 1 || std::ranges::none_of(original_.nodes, takes_values)) return std::nullopt;
    return exact_.front().values.contains(sources[0]) ? std::optional(sources[0]) : std::nullopt;
  }

  Matrix error_in(ValueId value, size_t window) const {
    Matrix difference = exact_[window][value];
    add_scaled(difference, actual_[window][value], -1);
    return difference;
  }

  /// A linear that adds to the residual stream makes up for the stream's error too, unless a norm lies between.
  void round_writer(const Node& node, std::optional<ValueId> stream, Progress& progress) {
    const WeightId id = node.as<Linear>()->weight;
    const Weight rough = round_to_nearest(original_.weights[id], formats_[id]);  // an error needs few digits
    const auto examples_of = [&](int window, ThreadPool& pool) {
      Examples examples = {actual_[window][node.inputs[0]],
                           multiply_quantized(error_in(node.inputs[0], window), rough, nullptr, pool)};
      if (stream) {
        add_scaled(examples.missing, exact_[window][*stream]);
        add_scaled(examples.missing, actual_[window][*stream], -1);
      } else {
        examples.weigh_for_norm(multiply_quantized(actual_[window][node.inputs[0]], rough, nullptr, pool));
      }
      return examples;
    };
    const int width = original_.nodes[node.inputs[0]].width;
    round(id, solve(moments_of(width, node.width, examples_of, progress), rows_, pool_), node.layer);
  }

  /// Other linears make up for the error of their input, so those that share one share a fit.
  void round_readers(ValueId input, int layer, Progress& progress) {
    const std::optional<ValueId> stream = stream_before_values(input);
    const auto examples_of = [&](int window, ThreadPool& /*pool*/) {
      Examples examples = {actual_[window][input], error_in(input, window)};
      if (stream) weigh_sinks(examples, exact_[window][*stream]);
      return examples;
    };
    std::vector<WeightId> weights;
    for (const ValueId id : original_.readers(input)) {
      const auto* linear = original_.nodes[id].as<Linear>();
      if (linear != nullptr && original_.nodes[id].layer == layer) weights.push_back(linear->weight);
    }
    const int width = original_.nodes[input].width;
    round_readers(weights, solve(moments_of(width, width, examples_of, progress), rows_, pool_), layer);
  }

  void round_readers(const std::vector<WeightId>& weights, const Fit& of_input, int layer) {
    const Matrix offsets = transposed(of_input.offsets);
    for (const WeightId id : weights) {
      if (is_due(id)) round(id, {of_input.upper, product(original_.weights[id].to_matrix(), offsets, &pool_)}, layer);
    }
  }

  /// An expert is fitted to the rows that are routed to it, and a little to all others: one that calibration hardly
  /// reaches must still come out sound.
  void round_experts(ValueId id, Progress& progress) {
    const Node& node = original_.nodes[id];
    const Experts& op = *node.as<Experts>();
    const ValueId input = node.inputs[0];
    const auto all_rows = [&](int window, ThreadPool& /*pool*/) {
      return Examples{actual_[window][input], error_in(input, window)};
    };
    const Moments common = moments_of(node.width, node.width, all_rows, progress);
    for (int index = 0; index < std::ssize(op.experts); ++index) {
      const std::vector<RoutedRows> routings =
          map_to_vector(actual_, [&](const Walker& walker) { return routing_to(op, index, walker[node.inputs[1]]); });
      int routed = 0;
      for (const RoutedRows& routing : routings) routed += static_cast<int>(routing.rows.size());
      const auto own_rows = [&](int window, ThreadPool& pool) {
        const Examples all = all_rows(window, pool);
        return Examples{routings[window].take(all.inputs), routings[window].take(all.missing)};
      };
      Moments moments = moments_of(node.width, node.width, own_rows, progress);
      moments.add(common, kOtherRows * static_cast<float>(op.chosen) / static_cast<float>(op.experts.size()));
      const int rows = std::min(rows_, routed + static_cast<int>(kOtherRows * static_cast<float>(rows_)));
      round_readers({op.experts[index].gate, op.experts[index].up}, solve(std::move(moments), rows, pool_), node.layer);
      round_expert_writer(id, index, routings, std::min(routed, rows_), progress);
    }
  }

  /// Each of a row's experts makes up for its own error, and for an even part of the stream's.
  void round_expert_writer(ValueId id, int index, std::span<const RoutedRows> routings, int rows, Progress& progress) {
    const Node& node = original_.nodes[id];
    const Experts& op = *node.as<Experts>();
    const WeightId down = op.experts[index].down;
    const std::optional<ValueId> stream = stream_beside(id);
    const auto examples_for = [&](const RoutedRows& routing, int window, ThreadPool& pool) {
      const auto inner_of = [&](const Walker& walker) {
        return routing.weighted(expert_inner(*walker.graph, node, index, routing.take(walker[node.inputs[0]]), pool));
      };
      Examples examples = {inner_of(actual_[window]), inner_of(exact_[window])};
      add_scaled(examples.missing, examples.inputs, -1);
      examples.missing = evaluate(guide_, {.op = Linear{down}, .width = node.width}, {&examples.missing}, {}, pool,
                                  LinearInputs::Int8);
      return examples;
    };
    const auto examples_of = [&](int window, ThreadPool& pool) {
      const RoutedRows& routing = routings[window];
      Examples examples = examples_for(routing, window, pool);
      if (stream)
        add_scaled(examples.missing, routing.take(error_in(*stream, window)), 1.0F / static_cast<float>(op.chosen));
      // Each row would have to go through each expert, so a window for each half of the text stands for all others.
      if (window < 2) {
        const float share = kOtherRows * static_cast<float>(windows_.size()) / 2 / op.chosen / op.experts.size();
        RoutedRows all = {std::vector<int>(windows_[window].rows()),
                          std::vector(windows_[window].rows(), std::sqrt(share))};
        std::iota(all.rows.begin(), all.rows.end(), 0);
        examples.append(examples_for(all, window, pool));
      }
      return examples;
    };
    const int inner = original_.weights[down].columns;
    // Among so few rows, many channels are quiet by chance.
    const float damping = kInputDamping + static_cast<float>(inner) / static_cast<float>(rows + 1);
    round(down, solve(moments_of(inner, node.width, examples_of, progress), rows, pool_, damping), node.layer);
  }

  void round(WeightId id, Fit fit, int layer) {
    if (!is_due(id)) return;
    rounded_.weights[id] = round_with_feedback(original_.weights[id], formats_[id], fit.upper, std::move(fit.offsets),
                                               read_output_blocks(journal_, layer, id), pool_);
  }

  const Graph& original_;
  const Graph& guide_;
  Graph rounded_;
  const std::vector<WeightFormat>& formats_;
  std::span<const Window> windows_;
  int rows_ = effective_rows(windows_);
  const Journal& journal_;
  ThreadPool& pool_;
  std::vector<Walker> exact_;
  std::vector<Walker> actual_;
};

}  // namespace

Graph round_layer_by_layer(const Graph& graph, const Graph& guide, const std::vector<WeightFormat>& formats,
                           std::span<const Window> windows, const Journal& journal, ThreadPool& pool,
                           Reporter& reporter) {
  return LayerwiseRounding(graph, guide, formats, windows, journal, pool).run(reporter);
}

}  // namespace hexlm
