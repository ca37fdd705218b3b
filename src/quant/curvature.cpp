#include "quant/curvature.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "quant/algebra.hpp"
#include "quant/gradient.hpp"
#include "quant/walk.hpp"

namespace hexlm {
namespace {

// Gradients are heavy-tailed and few, so their correlations are believed less than those of inputs.
constexpr float kOutputDamping = 0.05;
constexpr float kDiagonalTrust = 1.1;

/// The diagonal blocks of the sum of transpose(x) * x. A window's first row is left out: its activations and
/// gradients are unlike all others, and large enough to hide them.
class BlockGram {
 public:
  void add(const Matrix& x, int most_width, ThreadPool& pool) {
    const int width = round_up(ceil_div(x.columns, ceil_div(x.columns, most_width)), TileLayout::kGroup);
    const Matrix channels = transposed(x);
    for (int first = 0, index = 0; first < x.columns; first += width, ++index) {
      const int size = std::min(width, x.columns - first);
      if (index == std::ssize(blocks_)) blocks_.emplace_back(size, size);
      add_gram(blocks_[index], view_of(channels, first, size, 1, x.rows - 1), pool);
    }
  }

  std::vector<OutputBlock> factor(float damping, ThreadPool& pool) const {
    std::vector<OutputBlock> result;
    int first = 0;
    for (const Matrix& gram : blocks_) {
      std::vector<int> order(gram.rows);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int i) { return gram.row(i)[i]; });
      Matrix sorted(gram.rows, gram.rows);
      for (int i = 0; i < gram.rows; ++i) {
        for (int j = 0; j <= i; ++j)
          sorted.row(i)[j] = gram.row(std::max(order[i], order[j]))[std::min(order[i], order[j])];
        sorted.row(i)[i] *= kDiagonalTrust;
      }
      for (int& row : order) row += first;
      result.push_back({std::move(order), damped_cholesky(sorted, damping, pool)});
      first += gram.rows;
    }
    return result;
  }

 private:
  std::vector<Matrix> blocks_;
};

/// Rounding with feedback leaves each channel the square of its pivot, times an error that goes with its weights' size.
double expected_loss(const Matrix& weights, const std::vector<OutputBlock>& outputs,
                     const std::vector<OutputBlock>& inputs) {
  const auto squared_pivots = [](const std::vector<OutputBlock>& blocks, int size) {
    std::vector<double> squares(size);
    for (const auto& [rows, lower] : blocks) {
      for (int i = 0; i < lower.rows; ++i) squares[rows[i]] = std::pow(lower.row(i)[i], 2);
    }
    return squares;
  };
  const std::vector<double> of_rows = squared_pivots(outputs, weights.rows);
  const std::vector<double> of_columns = squared_pivots(inputs, weights.columns);
  double loss = 0;
  for (int row = 0; row < weights.rows; ++row) {
    for (int i = 0; i < weights.columns; ++i)
      loss += of_rows[row] * of_columns[i] * weights.row(row)[i] * weights.row(row)[i];
  }
  return loss;
}

/// The gradient, at the head's input, of the log probability of a token drawn for each row. The mean over the
/// vocabulary that belongs in it is taken from further draws, which spares a product with the whole head.
Matrix drawn_gradient(const Weight& head, const Matrix& logits, uint32_t seed, ThreadPool& pool) {
  constexpr int kDraws = 32;
  Matrix gradient(logits.rows, head.columns);
  pool.for_each(logits.rows, [&](int row, int /*thread*/) {
    const std::span scores = logits.row(row);
    const float least = std::ranges::max(scores) - 16;
    std::vector<float> running(scores.size());
    float total = 0;
    for (size_t i = 0; i < scores.size(); ++i)
      running[i] = total += scores[i] > least ? std::exp(scores[i] - least - 16) : 0;
    std::seed_seq seeds = {seed, static_cast<uint32_t>(row)};
    std::mt19937 random(seeds);
    std::vector<float> embedding(head.columns);
    for (int draw = 0; draw <= kDraws; ++draw) {
      const float mark = total * static_cast<float>(random() >> 8) * 0x1p-24F;
      head.read_row(std::min<int>(std::ranges::upper_bound(running, mark) - running.begin(), head.rows - 1), embedding);
      for (int i = 0; i < head.columns; ++i) gradient.row(row)[i] += embedding[i] * (draw == 0 ? 1 : -1.0F / kDraws);
    }
  });
  return gradient;
}

/// All blocks of a model stay in memory, within about a gigabyte. Wider than 640 they gain little.
int block_width(const Graph& graph) {
  int64_t channels = 1;
  for (const Node& node : graph.nodes)
    channels += node.as<Linear>() != nullptr && node.layer < graph.layers() ? node.width : 0;
  return static_cast<int>(std::clamp<int64_t>((int64_t{1} << 28) / channels / 128 * 128, 128, 640));
}

/// One layer's part of the backward pass, over all windows.
class LayerCurvature {
 public:
  LayerCurvature(const Graph& graph, int layer, ThreadPool& pool)
      : graph_(graph), span_(graph.layer(layer)), pool_(pool), backward_(graph, pool), width_(block_width(graph)) {}

  /// From the gradient of the layer's output, which the head makes itself, to that of its input.
  Matrix run(const Matrix& stream, Matrix gradient, const Window& window, uint32_t seed) {
    std::map<ValueId, Matrix> values = {{span_.first - 1, stream}};
    const auto inputs_of = [&](ValueId id) {
      Operands inputs;
      for (const ValueId input : graph_.nodes[id].inputs) inputs.push_back(&values.at(input));
      return inputs;
    };
    for (ValueId id = span_.first; id < span_.end; ++id)
      values[id] = evaluate(graph_, graph_.nodes[id], inputs_of(id), window, pool_);

    ValueId last = span_.end - 1;
    if (span_.end == graph_.size()) {
      gradient =
          drawn_gradient(graph_.weights[std::get<Linear>(graph_.nodes[last].op).weight], values[last], seed, pool_);
      last = graph_.nodes[last].inputs[0];
    }
    std::map<ValueId, Matrix> gradients;
    gradients[last] = std::move(gradient);
    for (ValueId id = last; id >= span_.first; --id) {
      const Node& node = graph_.nodes[id];
      if (!gradients.contains(id)) continue;
      if (node.as<Linear>() != nullptr) {
        outputs_[id].add(gradients[id], width_, pool_);
        if (graph_.readers(node.inputs[0]).front() == id)
          inputs_[node.inputs[0]].add(values[node.inputs[0]], width_, pool_);
      }
      std::vector<Matrix> parts = backward_.through(node, inputs_of(id), gradients[id], window);
      for (size_t i = 0; i < parts.size(); ++i) {
        const auto [sum, is_first] = gradients.try_emplace(node.inputs[i], std::move(parts[i]));
        if (!is_first) add_scaled(sum->second, parts[i]);  // NOLINT(bugprone-use-after-move): moved only if first
      }
    }
    return std::move(gradients[span_.first - 1]);
  }

  void finish(Curvatures& curvatures) {
    for (const auto& [id, gram] : outputs_) {
      const Node& node = graph_.nodes[id];
      const WeightId weight = node.as<Linear>()->weight;
      Curvature& curvature = curvatures[weight];
      curvature.blocks = gram.factor(kOutputDamping, pool_);
      curvature.sensitivity = expected_loss(graph_.weights[weight].to_matrix(), curvature.blocks,
                                            inputs_[node.inputs[0]].factor(kInputDamping, pool_));
    }
  }

 private:
  const Graph& graph_;
  NodeSpan span_;
  ThreadPool& pool_;
  Backward backward_;
  int width_;
  std::map<ValueId, BlockGram> outputs_;
  std::map<ValueId, BlockGram> inputs_;
};

}  // namespace

Curvatures measure_curvatures(const Graph& graph, std::span<const Window> windows, ThreadPool& pool,
                              Reporter& reporter) {
  constexpr int kBackwardCost = 3;  // in forward passes
  Progress progress(reporter, "measuring sensitivity",
                    (1 + kBackwardCost) * (graph.layers() + 1) * std::ssize(windows));
  std::vector<std::vector<Matrix>> streams(windows.size());  // before each layer
  for (size_t i = 0; i < windows.size(); ++i) {
    for (int layer = -1; layer < graph.layers(); ++layer) {
      streams[i].push_back(run_layer(graph, layer, layer < 0 ? Matrix() : streams[i].back(), windows[i], pool));
      progress.advance();
    }
  }
  Curvatures curvatures;
  std::vector<Matrix> gradients(windows.size());
  for (int layer = graph.layers(); layer >= 0; --layer) {
    LayerCurvature measure(graph, layer, pool);
    for (size_t i = 0; i < windows.size(); ++i) {
      gradients[i] = measure.run(streams[i].back(), std::move(gradients[i]), windows[i], i);
      streams[i].pop_back();
      progress.advance(kBackwardCost);
    }
    measure.finish(curvatures);
  }
  return curvatures;
}

}  // namespace hexlm
