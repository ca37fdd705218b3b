#include "quant/balance.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "quant/walk.hpp"

namespace hexlm {
namespace {

/// For each column.
struct ColumnSizes {
  std::vector<double> squares;
  std::vector<double> peaks;

  /// The first `unusual` rows count only for the peaks.
  void add(const Matrix& matrix, int unusual) {
    squares.resize(matrix.columns);
    peaks.resize(matrix.columns);
    for (int row = 0; row < matrix.rows; ++row) {
      for (int i = 0; i < matrix.columns; ++i) {
        const double value = matrix.row(row)[i];
        squares[i] += row < unusual ? 0 : value * value;
        peaks[i] = std::max(peaks[i], std::abs(value));
      }
    }
  }
};

/// As multiples of their median.
std::vector<double> relative(std::vector<double> values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  const double median = sorted[sorted.size() / 2];
  for (double& value : values) value = median > 0 ? std::clamp(value / median, 1e-4, 1e8) : 1;
  return values;
}

/// Row i becomes what row order[i] was, times that row's factor.
Matrix rearranged(const Matrix& matrix, const std::vector<int>& order, const std::vector<float>& factors) {
  Matrix result(matrix.rows, matrix.columns);
  for (int row = 0; row < matrix.rows; ++row) {
    const float factor = factors[order[row]];
    std::ranges::transform(matrix.row(order[row]), result.row(row).begin(),
                           [&](float value) { return value * factor; });
  }
  return result;
}

void balance(Graph& graph, ValueId gated, const ColumnSizes& activations, const WeightStore& store) {
  constexpr double kMostScale = 8;  // channel scales that differ by more would strain the HTP's multiplier
  // A first token's huge activations set the NPU's step for all channels, so their channels are turned down, though
  // not so far that their weights take the bits of the others.
  constexpr double kTolerablePeak = 32;
  constexpr double kMostTurnDown = 4;
  const std::vector<ValueId> readers = graph.readers(gated);
  const std::vector<ValueId>& inputs = graph.nodes[gated].inputs;
  const auto* gate = graph.nodes[inputs[0]].as<Linear>();
  const auto* up = graph.nodes[inputs[1]].as<Linear>();
  const auto* down = readers.size() == 1 ? graph.nodes[readers[0]].as<Linear>() : nullptr;
  if (gate == nullptr || up == nullptr || down == nullptr || gate == up || graph.readers(inputs[0]).size() != 1 ||
      graph.readers(inputs[1]).size() != 1) {
    return;
  }
  const Matrix down_values = graph.weights[down->weight].to_matrix();
  ColumnSizes weights;
  weights.add(down_values, 0);
  const std::vector<double> sizes = relative(weights.squares);
  const std::vector<double> peaks = relative(activations.peaks);
  const std::vector<double> loudness = relative(activations.squares);

  // Rounding error goes with the sum of the weights' squares times that of the inputs', which this scale minimizes.
  std::vector<float> scales;
  std::vector<float> inverses;
  std::vector<double> scaled_sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double least = std::clamp(peaks[i] / kTolerablePeak, 1 / kMostScale, kMostTurnDown);
    scales.push_back(std::clamp(std::pow(loudness[i] / sizes[i], 0.25), least, kMostScale));
    inverses.push_back(1 / scales[i]);
    scaled_sizes.push_back(sizes[i] * scales[i] * scales[i]);
  }
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int channel) { return scaled_sizes[channel]; });

  const auto rewrite = [&](const Linear& linear, const std::vector<float>& factors) {
    store.replace(graph.weights[linear.weight], rearranged(graph.weights[linear.weight].to_matrix(), order, factors));
    if (linear.bias == kNoWeight) return;
    Weight& bias = graph.weights[linear.bias];
    store.replace(bias, transposed(rearranged(transposed(bias.to_matrix()), order, factors)));
  };
  rewrite(*gate, std::vector<float>(order.size(), 1));
  rewrite(*up, inverses);
  store.replace(graph.weights[down->weight], transposed(rearranged(transposed(down_values), order, scales)));
}

}  // namespace

void balance_mlps(Graph& graph, std::span<const Window> windows, const WeightStore& store, ThreadPool& pool,
                  Reporter& reporter) {
  Progress progress(reporter, "balancing channels", graph.layers() + 1);
  std::vector<Matrix> streams(windows.size());
  for (int layer = -1; layer < graph.layers(); ++layer) {
    std::map<ValueId, ColumnSizes> activations;
    for (size_t i = 0; i < windows.size(); ++i) {
      streams[i] = run_layer(graph, layer, streams[i], windows[i], pool,
                             [&](ValueId id, const Operands& /*inputs*/, const Matrix& out) {
                               if (graph.nodes[id].as<Gated>() != nullptr) activations[id].add(out, /*unusual=*/1);
                             });
    }
    for (const auto& [id, sizes] : activations) balance(graph, id, sizes, store);
    progress.advance();
  }
}

}  // namespace hexlm
