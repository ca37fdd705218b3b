#pragma once

#include <cmath>

#include "graph/ops/op.hpp"

namespace hexlm {

/// The rows from `first` up to, but without, `end`.
struct RowSpan {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
};

struct Rope {
  static constexpr std::string_view kName = "rope";
  static constexpr Traits kTraits = {.row_by_row = true, .is_light = true};
  int spec = 0;  // in Graph::ropes
  int head_dim = 0;
  HEXLM_FIELDS(spec, head_dim)

  static std::vector<WeightId> weights() { return {}; }

  int width(ShapeRule& rule) const {
    const auto [x] = rule.operands<1>();
    expect_parts(x, head_dim, "channels a head");
    if (spec < 0 || spec >= std::ssize(rule.graph.ropes)) throw Error("there is no RoPE number {}", spec);
    const RopeSpec& rope = rule.graph.ropes[spec];
    if (rope.pairs() < 1 || 2 * rope.pairs() > head_dim)
      throw Error("{} pairs of channels do not fit a head of {}", rope.pairs(), head_dim);
    if (rope.long_after > 0) expect_equal(std::ssize(rope.long_frequencies), rope.pairs(), "long frequencies");
    if (!rope.axes.empty()) expect_equal(std::ssize(rope.axes), rope.pairs(), "axes");
    for (const int axis : rope.axes) {
      if (axis < 0 || axis >= std::ssize(Position{})) throw Error("a position has no axis {}", axis);
    }
    return x;
  }

  Matrix define(const Plain& in) const {
    const int pairs = in.graph.ropes[spec].pairs();
    std::vector<float> cos(pairs);
    std::vector<float> sin(pairs);
    Matrix out = in[0];
    for (int row = 0; row < out.rows; ++row) {
      in.graph.ropes[spec].angles(in.window.positions[row], in.window.rows() + in.window.other_rows, cos, sin);
      for (int start = 0; start < out.columns; start += head_dim) {
        const std::span x = in[0].row(row).subspan(start);
        for (int i = 0; i < pairs; ++i) {
          out.row(row)[start + i] = x[i] * cos[i] - x[i + pairs] * sin[i];
          out.row(row)[start + i + pairs] = x[i + pairs] * cos[i] + x[i] * sin[i];
        }
      }
    }
    return out;
  }
};

/// Over (queries, keys, values). If it is causal, it keeps the keys and values; a later layer that is given the same
/// ones shares them. If not, a query sees all rows, or with a window those that share the first axis of its position.
struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr Traits kTraits = {.local_operands = 1};
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 0;
  int window = 0;  // the most rows that a query sees, itself included; 0 for all
  bool causal = true;

  // Calibrated.
  std::vector<Range> keys;        // for each KV head
  std::vector<Range> values;      // for each KV head
  std::vector<Range> top_scores;  // for each head, the range of a row's highest scaled score
  HEXLM_FIELDS(heads, kv_heads, head_dim, scale, window, causal, keys, values, top_scores)

  static std::vector<WeightId> weights() { return {}; }

  int width(ShapeRule& rule) const {
    const auto [q, k, v] = rule.operands<3>();
    expect_parts(q, heads, "heads");
    if (kv_heads < 1 || heads % kv_heads != 0)
      throw Error("{} query heads cannot share {} KV heads evenly", heads, kv_heads);
    expect_equal(q / heads, head_dim, "query channels a head");
    expect_equal(k, int64_t{kv_heads} * head_dim, "key channels");
    expect_equal(v, k, "value channels");
    if (window < 0) throw Error("the sliding window is {}", window);
    if (rule.is_calibrated) {
      expect_equal(std::ssize(keys), kv_heads, "key ranges");
      expect_equal(std::ssize(values), kv_heads, "value ranges");
      expect_equal(std::ssize(top_scores), heads, "score ranges");
    }
    if (causal) rule.keeps = {State::Kind::KeysAndValues, k + v, window == 0 ? State::kAllRows : window - 1};
    return q;
  }

  Matrix define(const Plain& in) const {
    const auto head_of = [&](int operand, int row, int head) {
      return in[operand].row(row).subspan(head * head_dim, head_dim);
    };
    Matrix out(in[0].rows, in[0].columns);
    for (int row = 0; row < out.rows; ++row) {
      const auto [first, end] = rows_seen(row, in.window.positions);
      for (int head = 0; head < heads; ++head) {
        const int kv_head = head / (heads / kv_heads);
        std::vector<double> shares;
        for (int key = first; key < end; ++key)
          shares.push_back(Plain::dot(head_of(0, row, head), head_of(1, key, kv_head)) * scale);
        const double top = std::ranges::max(shares);
        for (double& share : shares) share = std::exp(share - top);
        const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
        for (int i = 0; i < head_dim; ++i) {
          double sum = 0;
          for (int key = first; key < end; ++key) sum += shares[key - first] * head_of(2, key, kv_head)[i];
          out.row(row)[head * head_dim + i] = sum / total;
        }
      }
    }
    return out;
  }

  /// The rows that the query of `row` sees. Only attention that is not causal needs the positions, of all rows.
  RowSpan rows_seen(int row, std::span<const Position> positions) const {
    if (causal) return {window == 0 ? 0 : std::max(0, row + 1 - window), row + 1};
    if (window == 0) return {0, static_cast<int>(positions.size())};
    const auto by_window = [](const Position& a, const Position& b) { return a[0] < b[0]; };
    const auto [first, end] = std::equal_range(positions.begin(), positions.end(), positions[row], by_window);
    return {static_cast<int>(first - positions.begin()), static_cast<int>(end - positions.begin())};
  }
};

}  // namespace hexlm
