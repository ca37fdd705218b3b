#pragma once

#include <cmath>

#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/norms.hpp"

namespace hexlm {

/// The mixer of a gated DeltaNet, over (queries, keys and values side by side; decay logits; rate logits).
///
/// The first operand passes a convolution and SiLU, and each query and key gets unit length. Each value head has a
/// memory S that maps keys to values. For each row, in order:
///
///     S = decay * S;    S += key * rate * (value - key * S);    result = query * S / sqrt(key_dim)
///
/// The results are normalized by head. All that is one op, since the host runs it for the NPU: see docs/design/npu.md.
struct DeltaRule {
  static constexpr std::string_view kName = "delta_rule";
  static constexpr Traits kTraits = {.reads_graph_inputs = false};
  static constexpr float kLengthEpsilon = 1e-6;  // added to a query's or a key's sum of squares
  /// A memory is kept as strips of so many columns, each of which fits the L1 cache.
  static constexpr int kStripColumns = 32;

  CausalConv convolution;
  WeightId log_speeds = kNoWeight;  // of each head's decay
  WeightId decay_bias = kNoWeight;
  RmsNorm norm;  // with a group for each value head
  int key_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  HEXLM_FIELDS(convolution, log_speeds, decay_bias, norm, key_heads, key_dim, value_dim)

  std::vector<WeightId> weights() const { return {convolution.weight, log_speeds, decay_bias, norm.gain}; }
  int value_heads() const { return norm.groups; }

  // Where a head's channels begin in the first operand.
  int queries_at(int key_head) const { return key_head * key_dim; }
  int keys_at(int key_head) const { return (key_heads + key_head) * key_dim; }
  int values_at(int value_head) const { return 2 * key_heads * key_dim + value_head * value_dim; }

  /// The state is each head's memory, and then the convolution's last rows.
  int memory_size() const { return key_dim * round_up(value_dim, kStripColumns); }

  int width(ShapeRule& rule) const {
    constexpr int kMostSize = 512;
    const auto [x, decays, rates] = rule.operands<3>();
    if (std::min({key_heads, key_dim, value_dim}) < 1 ||
        std::max({key_heads, decays, key_dim, value_dim, convolution.taps}) > kMostSize)
      throw Error("its heads, their sizes and its taps must each be from 1 to {}", kMostSize);
    expect_equal(decays, value_heads(), "decays");
    expect_equal(rates, value_heads(), "rates");
    if (value_heads() % key_heads != 0)
      throw Error("{} value heads cannot share {} key heads evenly", value_heads(), key_heads);
    expect_equal(x, values_at(value_heads()), "channels of queries, keys and values");
    for (const WeightId id : {log_speeds, decay_bias}) rule.expect_vector(id, value_heads());
    ShapeRule of_convolution{rule.graph, {x}};
    convolution.width(of_convolution);
    rule.keeps = {State::Kind::Recurrent, value_heads() * memory_size() + (convolution.taps - 1) * x, 1};
    ShapeRule of_norm{rule.graph, {value_heads() * value_dim}};
    return norm.width(of_norm);
  }

  double decay_of(const Declarations& graph, int head, float logit) const {
    const double x = double{logit} + graph.weights[decay_bias].vector()[head];
    const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    return std::exp(-std::exp(double{graph.weights[log_speeds].vector()[head]}) * softplus);
  }
  static double rate_of(float logit) { return 1 / (1 + std::exp(-double{logit})); }

  Matrix define(const Plain& in) const {
    Matrix x = convolution.define(in);
    x = Activate{Nonlinearity::Silu}.define({in.graph, {&x}, in.window});
    const auto unit = [&](int row, int first) {
      const std::span values = x.row(row).subspan(first, key_dim);
      std::vector<double> direction(values.begin(), values.end());
      for (double& value : direction) value /= std::sqrt(Plain::dot(values, values) + kLengthEpsilon);
      return direction;
    };
    Matrix out(x.rows, value_heads() * value_dim);
    for (int head = 0; head < value_heads(); ++head) {
      const int key_head = head / (value_heads() / key_heads);
      std::vector memory(value_dim, std::vector<double>(key_dim));
      for (int row = 0; row < x.rows; ++row) {
        const std::vector query = unit(row, queries_at(key_head));
        const std::vector key = unit(row, keys_at(key_head));
        const double decay = decay_of(in.graph, head, in[1].row(row)[head]);
        for (int channel = 0; channel < value_dim; ++channel) {
          std::vector<double>& column = memory[channel];
          const double recalled = decay * std::inner_product(key.begin(), key.end(), column.begin(), 0.0);
          const double update = rate_of(in[2].row(row)[head]) * (x.row(row)[values_at(head) + channel] - recalled);
          for (int i = 0; i < key_dim; ++i) column[i] = decay * column[i] + key[i] * update;
          out.row(row)[head * value_dim + channel] =
              std::inner_product(query.begin(), query.end(), column.begin(), 0.0) / std::sqrt(key_dim);
        }
      }
    }
    return norm.define({in.graph, {&out}, in.window});
  }
};

}  // namespace hexlm
