#include "quant/math/backpropagate.hpp"

#include <cmath>
#include <random>

#include "backend/logits.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"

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
Matrix direction_gradient(const Graph& tower, Matrix embeddings, uint32_t seed) {
  std::mt19937 random(seed);
  for (int row = 0; row < embeddings.rows; ++row) {
    const float size = std::sqrt(static_cast<float>(tower.merged_rows())) / length_of(embeddings.row(row));
    for (float& value : embeddings.row(row)) value = random() % 2 == 0 ? size : -size;
  }
  return embeddings;
}

using ValueGradients = std::map<ValueId, Matrix>;

/// Computes one layer again, and takes the gradients of its values back to those that it reads.
void pass_back(Walker walker, size_t window, ValueGradients& gradients, Backward& backward, const BackwardPass& pass,
               ThreadPool& pool) {
  const Graph& graph = *walker.graph;
  const auto [first, end] = graph.layer(graph.nodes[walker.next].layer);
  walker.keeps_all = true;
  walker.run_up_to(end, pool);
  if (end == graph.size()) {
    const ValueId head_input = graph.nodes.back().inputs[0];
    cap_logits(walker.values.at(end - 1).values, graph.outputs.front().cap);
    gradients[head_input] = pass.start(window, walker[head_input], walker[end - 1]);
    for (const Output& other : std::span(graph.outputs).subspan(1))
      gradients[other.value] = direction_gradient(graph, walker[other.value], window * graph.size() + other.value);
  }
  for (ValueId id = end - 1; id >= first; --id) {
    const auto own = gradients.extract(id);
    if (own.empty()) continue;
    const Operands inputs = walker.inputs_of(id);
    std::vector<Matrix> parts = backward.through(graph.nodes[id], inputs, own.mapped(), *walker.window);
    pass.visit({id, window, inputs, walker[id], own.mapped(), parts});
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto [sum, is_first] = gradients.try_emplace(graph.nodes[id].inputs[i], std::move(parts[i]));
      if (!is_first) add_scaled(sum->second, parts[i]);  // NOLINT(bugprone-use-after-move): moved only if first
    }
  }
}

}  // namespace

void backpropagate(const Graph& graph, std::span<const Window> windows, const BackwardPass& pass, ThreadPool& pool,
                   Reporter& reporter) {
  constexpr int kBackwardCost = 3;  // in forward passes
  Progress progress(reporter, pass.label, ((1 + kBackwardCost) * (graph.layers() + 1) + 1) * std::ssize(windows));
  std::vector<std::vector<Walker>> before(1, walkers_for(graph, windows, pass.linear_inputs));  // each layer
  for (int layer = -1; layer < graph.layers(); ++layer) {
    before.push_back(before.back());
    pass_layer(before.back(), layer, pool, progress);
  }
  std::vector<ValueGradients> gradients(windows.size());
  for (int layer = graph.layers(); layer >= -1; --layer, before.pop_back()) {
    Backward backward(graph, pool, pass.linear_inputs);
    for (size_t i = 0; i < windows.size(); ++i) {
      pass_back(std::move(before.back()[i]), i, gradients[i], backward, pass, pool);
      progress.advance(layer < 0 ? 1 : kBackwardCost);
    }
    if (pass.finish_layer) pass.finish_layer(layer);
    graph.page_out(layer);
  }
}

decltype(BackwardPass::start) drawn_loss(const Graph& graph, ThreadPool& pool) {
  return [&](size_t window, const Matrix& /*head_input*/, const Matrix& logits) {
    const Weight& head = graph.weights[graph.head_weight()];
    if (graph.gives(kLogits)) return drawn_gradient(head, logits, window, pool);
    return product(direction_gradient(graph, logits, window), transposed(head.to_matrix()), &pool);
  };
}

}  // namespace hexlm
