#include "quant/rounding/rounding.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "quant/calibration/calibration.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"

namespace hexlm {
namespace {

// Gradients are heavy-tailed and few, so their correlations are believed less than those of inputs.
constexpr float kOutputDamping = 0.05;

/// The diagonal blocks of the sum of transpose(x) * x. A window's first row is left out: its activations and
/// gradients are unlike all others, and large enough to hide them.
class BlockGram {
 public:
  void add(const Matrix& x, ThreadPool& pool) {
    constexpr int kMostWidth = 640;  // wider blocks gain little
    const int width = round_up(ceil_div(x.columns, ceil_div(x.columns, kMostWidth)), TileLayout::kGroup);
    const Matrix channels = transposed(x);
    for (int first = 0, index = 0; first < x.columns; first += width, ++index) {
      const int size = std::min(width, x.columns - first);
      if (index == std::ssize(blocks_)) blocks_.emplace_back(size, size);
      add_gram(blocks_[index], view_of(channels, first, size, 1, x.rows - 1), pool);
    }
  }

  std::vector<OutputBlock> factor(int rows, float damping, ThreadPool& pool) const {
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
      }
      distrust_correlations(sorted, rows);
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

std::string entry_for(int layer) { return fmt::format("couplings{}", layer); }

void add_tensors(TensorMap& tensors, WeightId id, const std::vector<OutputBlock>& blocks) {
  for (size_t i = 0; i < blocks.size(); ++i) {
    tensors[fmt::format("{}.{}.rows", id, i)] = Tensor::copy_of(DType::I32, {blocks[i].lower.rows}, blocks[i].rows);
    tensors[fmt::format("{}.{}.lower", id, i)] = tensor_of(blocks[i].lower);
  }
}

}  // namespace

std::vector<double> measure_curvatures(const Graph& graph, std::span<const Window> windows, const Journal& journal,
                                       ThreadPool& pool, Reporter& reporter) {
  const std::string entry = "sensitivities";
  if (journal.has(entry)) return values_of<double>(journal.read(entry).at(entry));
  std::vector<double> sensitivities(graph.weights.size());
  const int rows = effective_rows(windows);
  std::map<ValueId, BlockGram> outputs;
  std::map<ValueId, BlockGram> inputs;
  const auto visit = [&](const NodeGradients& at) {
    const Node& node = graph.nodes[at.id];
    if (!node.is<Linear>()) return;
    outputs[at.id].add(at.of_output, pool);
    if (graph.readers(node.inputs[0]).front() == at.id) inputs[node.inputs[0]].add(*at.inputs[0], pool);
  };
  const auto finish_layer = [&](int layer) {
    TensorMap tensors;
    for (const auto& [id, gram] : std::exchange(outputs, {})) {
      const WeightId weight = graph.nodes[id].as<Linear>()->weight;
      const std::vector<OutputBlock> blocks = gram.factor(rows, kOutputDamping, pool);
      sensitivities[weight] = expected_loss(graph.weights[weight].to_matrix(), blocks,
                                            inputs[graph.nodes[id].inputs[0]].factor(rows, kInputDamping, pool));
      add_tensors(tensors, weight, blocks);
    }
    inputs.clear();
    if (!tensors.empty()) journal.write(entry_for(layer), std::move(tensors));
  };
  backpropagate(graph, windows, {"measuring sensitivity", drawn_loss(graph, pool), visit, finish_layer}, pool,
                reporter);
  journal.write(entry, {{entry, Tensor::copy_of(DType::F64, {std::ssize(sensitivities)}, sensitivities)}});
  return sensitivities;
}

std::vector<OutputBlock> read_output_blocks(const Journal& journal, int layer, WeightId id) {
  std::vector<OutputBlock> blocks;
  if (!journal.has(entry_for(layer))) return blocks;
  const TensorMap tensors = journal.read(entry_for(layer));
  const auto name = [&](const char* part) { return fmt::format("{}.{}.{}", id, blocks.size(), part); };
  while (tensors.contains(name("rows")))
    blocks.push_back({values_of<int>(tensors.at(name("rows"))), matrix_of(tensors.at(name("lower")))});
  return blocks;
}

}  // namespace hexlm
