#include "quant/backpropagate.hpp"

#include <cmath>
#include <random>

#include "quant/algebra.hpp"
#include "quant/gradient.hpp"
#include "quant/walk.hpp"

namespace hexlm {
namespace {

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

/// The same for each embedding's share along a random direction. The loss is a mean over the tower's patches.
Matrix direction_gradient(const Graph& tower, Matrix embeddings, uint32_t seed, ThreadPool& pool) {
  std::mt19937 random(seed);
  for (int row = 0; row < embeddings.rows; ++row) {
    const float size = std::sqrt(static_cast<float>(tower.merged_rows())) / length_of(embeddings.row(row));
    for (float& value : embeddings.row(row)) value = random() % 2 == 0 ? size : -size;
  }
  return product(embeddings, transposed(tower.weights[tower.head_weight()].to_matrix()), &pool);
}

class LayerBackward {
 public:
  LayerBackward(const Graph& graph, int layer, const BackwardPass& pass, ThreadPool& pool)
      : graph_(graph), span_(graph.layer(layer)), pass_(pass), pool_(pool), backward_(graph, pool) {}

  /// From the gradient of the layer's output, which the head makes itself, to that of its input.
  Matrix run(Matrix stream, Matrix gradient, const Window& window, size_t index) {
    std::map<ValueId, Matrix> values;
    values[span_.first - 1] = std::move(stream);
    const auto inputs_of = [&](ValueId id) {
      Operands inputs;
      for (const ValueId input : graph_.nodes[id].inputs) inputs.push_back(&values.at(input));
      return inputs;
    };
    for (ValueId id = span_.first; id < span_.end; ++id)
      values[id] = evaluate(graph_, graph_.nodes[id], inputs_of(id), window, pool_);

    ValueId last = span_.end - 1;
    if (span_.end == graph_.size()) {
      gradient = pass_.start(index, *inputs_of(last)[0], values[last]);
      last = graph_.nodes[last].inputs[0];
    }
    std::map<ValueId, Matrix> gradients;
    gradients[last] = std::move(gradient);
    for (ValueId id = last; id >= span_.first; --id) {
      const Node& node = graph_.nodes[id];
      if (!gradients.contains(id)) continue;
      std::vector<Matrix> parts = backward_.through(node, inputs_of(id), gradients[id], window);
      pass_.visit({id, index, inputs_of(id), values[id], gradients[id], parts});
      for (size_t i = 0; i < parts.size(); ++i) {
        const auto [sum, is_first] = gradients.try_emplace(node.inputs[i], std::move(parts[i]));
        if (!is_first) add_scaled(sum->second, parts[i]);  // NOLINT(bugprone-use-after-move): moved only if first
      }
    }
    return std::move(gradients[span_.first - 1]);
  }

 private:
  const Graph& graph_;
  NodeSpan span_;
  const BackwardPass& pass_;
  ThreadPool& pool_;
  Backward backward_;
};

}  // namespace

void backpropagate(const Graph& graph, std::span<const Window> windows, const BackwardPass& pass, ThreadPool& pool,
                   Reporter& reporter) {
  constexpr int kBackwardCost = 3;  // in forward passes
  Progress progress(reporter, pass.label, ((1 + kBackwardCost) * (graph.layers() + 1) + 1) * std::ssize(windows));
  std::vector<std::vector<Matrix>> streams(1, std::vector<Matrix>(windows.size()));  // before each layer
  for (int layer = -1; layer < graph.layers(); ++layer) {
    streams.push_back(streams.back());
    pass_layer(graph, layer, windows, streams.back(), pool, progress);
  }
  std::vector<Matrix> gradients(windows.size());
  for (int layer = graph.layers(); layer >= -1; --layer, streams.pop_back()) {
    LayerBackward backward(graph, layer, pass, pool);
    for (size_t i = 0; i < windows.size(); ++i) {
      gradients[i] = backward.run(std::move(streams.back()[i]), std::move(gradients[i]), windows[i], i);
      progress.advance(layer < 0 ? 1 : kBackwardCost);
    }
    if (pass.finish_layer) pass.finish_layer(layer);
    graph.page_out(layer);
  }
}

decltype(BackwardPass::start) drawn_loss(const Graph& graph, ThreadPool& pool) {
  return [&](size_t window, const Matrix& /*head_input*/, const Matrix& logits) {
    if (graph.is_tower()) return direction_gradient(graph, logits, window, pool);
    return drawn_gradient(graph.weights[graph.head_weight()], logits, window, pool);
  };
}

}  // namespace hexlm
