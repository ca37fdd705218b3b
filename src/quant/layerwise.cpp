#include "quant/layerwise.hpp"

#include <cmath>
#include <optional>

#include "graph/routing.hpp"
#include "quant/algebra.hpp"
#include "quant/gptq.hpp"
#include "quant/nearest.hpp"

namespace hexlm {
namespace {

// How far a linear moves toward the best fit. Going all the way would fit the calibration text's noise too.
constexpr float kCompensation = 0.6;

/// One window on its way through a graph. It holds only the values that later nodes read.
class Track {
 public:
  const Matrix& operator[](ValueId id) const { return values_.at(id); }

  void run_up_to(ValueId end, const Graph& graph, const Window& window, ThreadPool& pool) {
    for (; next_ < end; ++next_) {
      const Node& node = graph.nodes[next_];
      Operands inputs;
      for (const ValueId input : node.inputs) inputs.push_back(&values_.at(input));
      values_[next_] = evaluate(graph, node, inputs, window, pool);
      for (const ValueId input : node.inputs) {
        if (graph.readers(input).back() == next_) values_.erase(input);
      }
    }
  }

 private:
  std::map<ValueId, Matrix> values_;
  ValueId next_ = 0;
};

class LayerwiseRounding {
 public:
  LayerwiseRounding(const Graph& graph, const std::vector<WeightFormat>& formats, const Curvatures& curvatures,
                    std::span<const Window> windows, ThreadPool& pool)
      : original_(graph),
        rounded_(graph),
        formats_(formats),
        curvatures_(curvatures),
        windows_(windows),
        pool_(pool),
        exact_(windows.size()),
        actual_(windows.size()) {}

  Graph run(Reporter& reporter) && {
    // A lookup has no inputs to fit to, and an int8 head has too little error to be worth its size.
    const WeightId head = weights_of(original_.nodes.back().op).front();
    for (const WeightId id : {original_.embedding_table(), head}) {
      if (is_due(id) && (id == original_.embedding_table() || formats_[id] == WeightFormat::Int8)) {
        rounded_.weights[id] = round_to_nearest(original_.weights[id], formats_[id]);
      }
    }
    Progress progress(reporter, "quantizing layers", original_.layers() + 1);
    for (int layer = 0; layer <= original_.layers(); ++layer) {
      for (auto [id, end] = original_.layer(layer); id < end; ++id) {
        const Node& node = original_.nodes[id];
        if (std::ranges::none_of(weights_of(node.op), [&](WeightId weight) { return is_due(weight); })) continue;
        for (size_t i = 0; i < windows_.size(); ++i) {
          exact_[i].run_up_to(id, original_, windows_[i], pool_);
          actual_[i].run_up_to(id, rounded_, windows_[i], pool_);
          progress.advance(0);
        }
        if (node.as<Linear>() != nullptr) round_linears(id);
        if (node.as<Experts>() != nullptr) round_experts(node, progress);
      }
      progress.advance();
    }
    return std::move(rounded_);
  }

 private:
  bool is_due(WeightId id) const { return rounded_.weights[id].format != formats_[id]; }

  /// The residual stream that the linear's output is added to, if it is alone in reading its input.
  std::optional<ValueId> stream_beside(ValueId id) const {
    const std::vector<ValueId> readers = original_.readers(id);
    if (readers.size() != 1 || original_.nodes[readers[0]].as<Add>() == nullptr ||
        original_.readers(original_.nodes[id].inputs[0]).size() != 1) {
      return std::nullopt;
    }
    const ValueId other = std::ranges::min(original_.nodes[readers[0]].inputs);
    return other < id ? std::optional(other) : std::nullopt;
  }

  /// All the linears that read what this one reads.
  void round_linears(ValueId first) {
    const ValueId input = original_.nodes[first].inputs[0];
    const int width = original_.nodes[input].width;
    const std::optional<ValueId> stream = stream_beside(first);
    Node unbiased = original_.nodes[first];
    std::get<Linear>(unbiased.op).bias = kNoWeight;

    // What the quantized model lacks, against its inputs: in the stream after this linear, or else in those inputs.
    Matrix gram(width, width);
    Matrix lack(stream ? unbiased.width : width, width);
    for (size_t i = 0; i < windows_.size(); ++i) {
      Matrix missing = exact_[i][input];
      add_scaled(missing, actual_[i][input], -1);
      if (stream) {
        missing = evaluate(original_, unbiased, {&missing}, windows_[i], pool_);
        add_scaled(missing, exact_[i][*stream]);
        add_scaled(missing, actual_[i][*stream], -1);
      }
      const Matrix channels = transposed(actual_[i][input]);
      add_gram(gram, rows_of(channels), pool_);
      multiply_floats(rows_of(transposed(missing)), rows_of(channels), writable_rows_of(lack), &pool_, true);
    }
    Matrix factor = damped_cholesky(gram, kInputDamping, pool_);
    gram = {};
    solve_transposed(lack, factor, pool_);
    for (float& value : lack.values) value *= kCompensation;
    if (!stream) lack = transposed(lack);
    factor = transposed(factor);

    for (const ValueId id : original_.readers(input)) {
      const auto* linear = original_.nodes[id].as<Linear>();
      if (linear == nullptr || !is_due(linear->weight)) continue;
      round(linear->weight, factor,
            stream ? lack : product(original_.weights[linear->weight].to_matrix(), lack, &pool_));
    }
  }

  /// An expert is fitted to the rows that are routed to it, and a little to all others: one that calibration hardly
  /// reaches must still come out sound.
  void round_experts(const Node& node, Progress& progress) {
    const Experts& op = *node.as<Experts>();
    Matrix common(node.width, node.width);
    for (const Track& track : actual_) add_gram(common, rows_of(transposed(track[node.inputs[0]])), pool_);
    for (int index = 0; index < std::ssize(op.experts); ++index) {
      const Expert& expert = op.experts[index];
      const Matrix x = routed_rows(node, index);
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

  Matrix routed_rows(const Node& node, int expert) const {
    const Experts& op = *node.as<Experts>();
    std::vector<Route> routes(op.chosen);
    Matrix rows(0, node.width);
    for (const Track& track : actual_) {
      const Matrix& x = track[node.inputs[0]];
      for (int row = 0; row < x.rows; ++row) {
        route(op, track[node.inputs[1]].row(row), routes);
        if (std::ranges::count(routes, expert, &Route::expert) == 0) continue;
        rows.values.insert(rows.values.end(), x.row(row).begin(), x.row(row).end());
        ++rows.rows;
      }
    }
    return rows;
  }

  void round(WeightId id, const Matrix& upper, Matrix offsets) {
    if (!is_due(id)) return;
    const auto found = curvatures_.find(id);
    const std::span<const OutputBlock> outputs =
        found == curvatures_.end() ? std::span<const OutputBlock>() : found->second.blocks;
    rounded_.weights[id] =
        round_with_feedback(original_.weights[id], formats_[id], upper, std::move(offsets), outputs, pool_);
  }

  const Graph& original_;
  Graph rounded_;
  const std::vector<WeightFormat>& formats_;
  const Curvatures& curvatures_;
  std::span<const Window> windows_;
  ThreadPool& pool_;
  std::vector<Track> exact_;
  std::vector<Track> actual_;
};

}  // namespace

Graph round_layer_by_layer(const Graph& graph, const std::vector<WeightFormat>& formats, const Curvatures& curvatures,
                           std::span<const Window> windows, ThreadPool& pool, Reporter& reporter) {
  return LayerwiseRounding(graph, formats, curvatures, windows, pool).run(reporter);
}

}  // namespace hexlm
