#include "quant/passes/passes.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"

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

/// The weight, and that factor of its adapters which has the same columns, or the same rows.
std::vector<Weight*> with_factor(Graph& graph, WeightId id, bool by_columns) {
  if (id == kNoWeight) return {};
  const auto update = graph.updates.find(id);
  if (update == graph.updates.end()) return {&graph.weights[id]};
  return {&graph.weights[id], by_columns ? &update->second.a : &update->second.b};
}

struct GatedMlp {
  Linear gate;
  Linear up;
  Linear down;

  /// Nothing unless the three linears around the node have its inner channels to themselves.
  static std::optional<GatedMlp> around(const Graph& graph, ValueId gated) {
    if (!graph.nodes[gated].is<Gated>()) return std::nullopt;
    const std::vector<ValueId> readers = graph.readers(gated);
    const std::vector<ValueId>& inputs = graph.nodes[gated].inputs;
    const auto* gate = graph.nodes[inputs[0]].as<Linear>();
    const auto* up = graph.nodes[inputs[1]].as<Linear>();
    const auto* down = readers.size() == 1 ? graph.nodes[readers[0]].as<Linear>() : nullptr;
    if (gate == nullptr || up == nullptr || down == nullptr || gate == up || graph.readers(inputs[0]).size() != 1 ||
        graph.readers(inputs[1]).size() != 1) {
      return std::nullopt;
    }
    return GatedMlp{*gate, *up, *down};
  }

  /// Channel i becomes what channel order[i] was, divided by that channel's scale. The output stays the same.
  void rearrange(Graph& graph, const std::vector<int>& order, const std::vector<float>& scales,
                 const WeightStore& store) const {
    const auto rewrite = [&](WeightId id, const std::vector<float>& factors, bool by_columns) {
      for (Weight* weight : with_factor(graph, id, by_columns)) {
        const Matrix values = weight->to_matrix();
        store.replace(*weight, by_columns ? transposed(rearranged(transposed(values), order, factors))
                                          : rearranged(values, order, factors));
      }
    };
    const std::vector<float> ones(order.size(), 1);
    std::vector<float> inverses = scales;
    for (float& value : inverses) value = 1 / value;
    rewrite(gate.weight, ones, false);
    rewrite(gate.bias, ones, true);
    rewrite(up.weight, inverses, false);
    rewrite(up.bias, inverses, true);
    rewrite(down.weight, scales, true);
  }
};

void balance(Graph& graph, const GatedMlp& mlp, const ColumnSizes& activations, int rows, const WeightStore& store) {
  constexpr double kMostScale = 8;  // channel scales that differ by more would strain the HTP's multiplier
  // A first token's huge activations set the NPU's step for all channels, so their channels are turned down, though
  // not so far that their weights take the bits of the others.
  constexpr double kTolerablePeak = 32;
  constexpr double kMostTurnDown = 4;
  ColumnSizes weights;
  weights.add(graph.weights[mlp.down.weight].to_matrix(), 0);
  const std::vector<double> sizes = relative(weights.squares);
  const std::vector<double> peaks = relative(activations.peaks);
  std::vector<double> loudness = relative(activations.squares);
  constexpr double kHalfTrustRows = 64;  // on little text, channels are loud or quiet by chance
  for (double& value : loudness) value = std::pow(value, rows / (rows + kHalfTrustRows));

  // Rounding error goes with the sum of the weights' squares times that of the inputs', which this scale minimizes.
  std::vector<float> scales;
  std::vector<double> scaled_sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double least = std::clamp(peaks[i] / kTolerablePeak, 1 / kMostScale, kMostTurnDown);
    scales.push_back(std::clamp(std::pow(loudness[i] / sizes[i], 0.25), least, kMostScale));
    scaled_sizes.push_back(sizes[i] * scales[i] * scales[i]);
  }
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int channel) { return scaled_sizes[channel]; });
  mlp.rearrange(graph, order, scales, store);
}

/// The linear that alone reads a Scale without a gain.
std::optional<Linear> behind_free_scale(const Graph& graph, ValueId id) {
  const auto* scale = graph.nodes[id].as<Scale>();
  if (scale == nullptr || scale->gain != kNoWeight) return std::nullopt;
  const std::vector<ValueId> readers = graph.readers(id);
  if (readers.size() != 1 || !graph.nodes[readers[0]].is<Linear>()) return std::nullopt;
  return *graph.nodes[readers[0]].as<Linear>();
}

/// Gives the Scale that gain, which the linear behind it undoes.
void set_gain(Graph& graph, ValueId id, const Linear& linear, const Matrix& gain, const WeightStore& store) {
  for (Weight* weight : with_factor(graph, linear.weight, /*by_columns=*/true)) {
    Matrix weights = weight->to_matrix();
    for (size_t i = 0; i < weights.values.size(); ++i) weights.values[i] /= gain.values[i % gain.columns];
    store.replace(*weight, weights);
  }
  std::get<Scale>(graph.nodes[id].op).gain = static_cast<WeightId>(graph.weights.size());
  graph.weights.push_back(float_weight(graph.nodes[id].name + ".gain", gain));
}

/// Loud channels are turned down so far that they and their weights stand out alike.
Matrix quieting_gain(const Matrix& weights, const ColumnSizes& activations) {
  ColumnSizes columns;
  columns.add(weights, 0);
  const std::vector<double> sizes = relative(columns.peaks);
  const std::vector<double> peaks = relative(activations.peaks);
  Matrix gain(1, weights.columns);
  for (size_t i = 0; i < sizes.size(); ++i) gain.values[i] = std::clamp(std::sqrt(sizes[i] / peaks[i]), 1e-4, 1.0);
  return gain;
}

/// For each row of `wanted`, the row of `rows` that points most nearly the same way. Each is taken once.
std::vector<int> match_rows(const Matrix& wanted, const Matrix& rows, ThreadPool& pool) {
  const Matrix overlaps = product(wanted, rows, &pool);
  const std::vector<float> lengths = row_lengths(rows);
  std::vector<int> order(rows.rows);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 0; i < wanted.rows; ++i) {
    const auto likeness = [&](int row) { return overlaps.row(i)[row] / lengths[row]; };
    std::swap(order[i], *std::ranges::max_element(order.begin() + i, order.end(), {}, likeness));
  }
  return order;
}

}  // namespace

void balance_mlps(Graph& graph, std::span<const Window> windows, const WeightStore& store, ThreadPool& pool,
                  Reporter& reporter) {
  Progress progress(reporter, "balancing channels", (graph.layers() + 1) * std::ssize(windows));
  std::vector<Walker> walkers = walkers_for(graph, windows);
  for (int layer = -1; layer < graph.layers(); ++layer) {
    std::map<ValueId, ColumnSizes> activations;
    pass_layer(walkers, layer, pool, progress, [&](const NodeResult& at) {
      if (at.node.is<Gated>() || at.node.is<Scale>()) activations[at.id].add(at.output, /*unusual=*/1);
    });
    for (const auto& [id, sizes] : activations) {
      if (const std::optional<GatedMlp> mlp = GatedMlp::around(graph, id))
        balance(graph, *mlp, sizes, effective_rows(windows), store);
      if (const std::optional<Linear> linear = behind_free_scale(graph, id))
        set_gain(graph, id, *linear, quieting_gain(graph.weights[linear->weight].to_matrix(), sizes), store);
    }
  }
}

void balance_like(Graph& graph, const Graph& example, const WeightStore& store, ThreadPool& pool, Reporter& reporter) {
  Progress progress(reporter, "matching channels", graph.size());
  for (ValueId id = 0; id < graph.size(); ++id, progress.advance()) {
    if (const std::optional<Linear> linear = behind_free_scale(graph, id); linear && !behind_free_scale(example, id))
      set_gain(graph, id, *linear, example.weights[example.nodes[id].as<Scale>()->gain].to_matrix(), store);
    const std::optional<GatedMlp> own = GatedMlp::around(graph, id);
    const std::optional<GatedMlp> wanted = GatedMlp::around(example, id);
    if (!own || !wanted) continue;
    const std::vector<int> order =
        match_rows(example.weights[wanted->gate.weight].to_matrix(), graph.weights[own->gate.weight].to_matrix(), pool);
    std::vector<float> scales = row_lengths(graph.weights[own->up.weight].to_matrix());
    const std::vector<float> lengths = row_lengths(example.weights[wanted->up.weight].to_matrix());
    for (size_t i = 0; i < order.size(); ++i) scales[order[i]] = std::clamp(scales[order[i]] / lengths[i], 1e-2F, 1e2F);
    own->rearrange(graph, order, scales, store);
  }
}

}  // namespace hexlm
