#include "quant/rounding/rounding.hpp"

#include <fmt/format.h>

#include <optional>

#include "graph/graph.hpp"
#include "quant/calibration/calibration.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"

namespace hexlm {
namespace {

// How far a linear moves toward the best fit. Going all the way would fit the calibration text's noise too.
constexpr float kCompensation = 0.85;

constexpr const char* kStreamsEntry = "streams";

/// The sum of two fits, each to half of the text. Every column is scaled by the share of it that both found: the rest
/// is peculiar to some window, and would only add noise on other text.
Matrix agreed_sum(Matrix a, const Matrix& b) {
  std::vector<double> common(a.columns);
  std::vector<double> all(a.columns, 1e-60);
  for (int row = 0; row < a.rows; ++row) {
    for (int i = 0; i < a.columns; ++i) {
      common[i] += 4.0 * a.row(row)[i] * b.row(row)[i];
      const double sum = a.row(row)[i] += b.row(row)[i];
      all[i] += sum * sum;
    }
  }
  for (int i = 0; i < a.columns; ++i) common[i] = kCompensation * std::max(0.0, common[i] / all[i]);
  for (int row = 0; row < a.rows; ++row) {
    for (int i = 0; i < a.columns; ++i) a.row(row)[i] *= static_cast<float>(common[i]);
  }
  return a;
}

/// Quantized weights get int8 inputs, which is faster, and what the CPU will give them.
class LayerwiseRounding {
 public:
  LayerwiseRounding(const Graph& graph, const std::vector<WeightFormat>& formats, std::span<const Window> windows,
                    const Journal& journal, ThreadPool& pool)
      : original_(graph),
        rounded_(graph),
        formats_(formats),
        windows_(windows),
        journal_(journal),
        pool_(pool),
        exact_(walkers_for(original_, windows, LinearInputs::Int8)),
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
      if (node.is<Embed>() || (id + 1 == original_.size() && formats_[weights[0]] == WeightFormat::Int8)) {
        rounded_.weights[weights[0]] = round_to_nearest(original_.weights[weights[0]], formats_[weights[0]]);
        continue;
      }
      run_up_to(id, progress);
      if (node.is<Experts>()) {
        round_experts(node, progress);
      } else if (const std::optional<ValueId> stream = stream_beside(id)) {
        round_writer(node, *stream, progress);
      } else {
        round_readers(node.inputs[0], progress);
      }
    }
  }

  static std::string entry_for(int layer) { return fmt::format("layer{}", layer); }

  void save_weights(int layer) {
    const NodeSpan span = original_.layer(layer);
    TensorMap weights;
    for (ValueId id = span.first; id < span.end; ++id) {
      for (const WeightId weight : weights_of(original_.nodes[id].op)) {
        const bool is_tied_head = layer >= 0 && weight == original_.embedding_table();
        if (!is_tied_head && formats_[weight] != WeightFormat::Float)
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

  struct Fit {
    Matrix upper;    // the transposed Cholesky factor of the inputs' Gram matrix
    Matrix offsets;  // [what is missing, inputs], in the units of that factor
  };

  /// Fits what the quantized model lacks in each window to the inputs that it has there.
  Fit fit(ValueId input, int missing_width, const std::function<Matrix(size_t window)>& missing, Progress& progress) {
    const int width = original_.nodes[input].width;
    Matrix gram(width, width);
    std::vector<Matrix> halves(2, Matrix(missing_width, width));  // of alternate windows
    for (size_t i = 0; i < windows_.size(); ++i, progress.advance(0)) {
      const Matrix channels = transposed(actual_[i][input]);
      add_gram(gram, rows_of(channels), pool_);
      multiply_floats(rows_of(transposed(missing(i))), rows_of(channels), writable_rows_of(halves[i % 2]), &pool_,
                      true);
    }
    distrust_correlations(gram, effective_rows(windows_));
    const Matrix lower = damped_cholesky(std::exchange(gram, {}), kInputDamping, pool_);
    for (Matrix& half : halves) solve_transposed(half, lower, pool_);
    return {transposed(lower), agreed_sum(std::move(halves[0]), halves[1])};
  }

  Matrix error_in(ValueId value, size_t window) const {
    Matrix difference = exact_[window][value];
    add_scaled(difference, actual_[window][value], -1);
    return difference;
  }

  /// A linear that adds to the residual stream makes up for the stream's error too.
  void round_writer(const Node& node, ValueId stream, Progress& progress) {
    const WeightId id = node.as<Linear>()->weight;
    const Weight rough = round_to_nearest(original_.weights[id], formats_[id]);  // an error needs few digits
    const auto missing = [&](size_t window) {
      Matrix sum = multiply_quantized(error_in(node.inputs[0], window), rough, nullptr, pool_);
      add_scaled(sum, exact_[window][stream]);
      add_scaled(sum, actual_[window][stream], -1);
      return sum;
    };
    auto [upper, offsets] = fit(node.inputs[0], node.width, missing, progress);
    round(id, upper, std::move(offsets), read_output_blocks(journal_, node.layer, id));
  }

  /// Other linears make up for the error of their input, so those that share one share a fit.
  void round_readers(ValueId input, Progress& progress) {
    const auto missing = [&](size_t window) { return error_in(input, window); };
    Fit shared = fit(input, original_.nodes[input].width, missing, progress);
    shared.offsets = transposed(shared.offsets);
    for (const ValueId id : original_.readers(input)) {
      const auto* linear = original_.nodes[id].as<Linear>();
      if (linear == nullptr || !is_due(linear->weight)) continue;
      round(linear->weight, shared.upper,
            product(original_.weights[linear->weight].to_matrix(), shared.offsets, &pool_),
            read_output_blocks(journal_, original_.nodes[id].layer, linear->weight));
    }
  }

  /// An expert is fitted to the rows that are routed to it, and a little to all others: one that calibration hardly
  /// reaches must still come out sound.
  void round_experts(const Node& node, Progress& progress) {
    const Experts& op = *node.as<Experts>();
    Matrix common(node.width, node.width);
    for (const Walker& walker : actual_) add_gram(common, rows_of(transposed(walker[node.inputs[0]])), pool_);
    for (int index = 0; index < std::ssize(op.experts); ++index) {
      const Expert& expert = op.experts[index];
      Matrix x(0, node.width);
      for (const Walker& walker : actual_)
        x.append(routed_rows(op, index, walker[node.inputs[0]], walker[node.inputs[1]]).values);
      Matrix gram(node.width, node.width);
      add_scaled(gram, common, 0.1F * static_cast<float>(op.chosen) / static_cast<float>(op.experts.size()));
      add_gram(gram, rows_of(transposed(x)), pool_);
      const Matrix factor = transposed(damped_cholesky(gram, kInputDamping, pool_));
      for (const WeightId id : {expert.gate, expert.up})
        round(id, factor, Matrix(original_.weights[id].rows, node.width));

      const Matrix gates = product(x, rounded_.weights[expert.gate].to_matrix(), &pool_);
      Matrix inner = product(x, rounded_.weights[expert.up].to_matrix(), &pool_);
      for (size_t i = 0; i < inner.values.size(); ++i) inner.values[i] *= apply(op.nonlinearity, gates.values[i]);
      gram = Matrix(inner.columns, inner.columns);
      add_gram(gram, rows_of(transposed(inner)), pool_);
      const float damping = kInputDamping + static_cast<float>(inner.columns) / static_cast<float>(inner.rows + 1);
      round(expert.down, transposed(damped_cholesky(gram, damping, pool_)), Matrix(node.width, inner.columns));
      progress.advance(0);
    }
  }

  void round(WeightId id, const Matrix& upper, Matrix offsets, std::span<const OutputBlock> outputs = {}) {
    if (!is_due(id)) return;
    rounded_.weights[id] =
        round_with_feedback(original_.weights[id], formats_[id], upper, std::move(offsets), outputs, pool_);
  }

  const Graph& original_;
  Graph rounded_;
  const std::vector<WeightFormat>& formats_;
  std::span<const Window> windows_;
  const Journal& journal_;
  ThreadPool& pool_;
  std::vector<Walker> exact_;
  std::vector<Walker> actual_;
};

}  // namespace

Graph round_layer_by_layer(const Graph& graph, const std::vector<WeightFormat>& formats,
                           std::span<const Window> windows, const Journal& journal, ThreadPool& pool,
                           Reporter& reporter) {
  return LayerwiseRounding(graph, formats, windows, journal, pool).run(reporter);
}

}  // namespace hexlm
