#include "quant/passes/passes.hpp"

#include <cmath>

#include "base/functional.hpp"
#include "cpu/products.hpp"
#include "graph/graph.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"

namespace hexlm {
namespace {

/// The first `pairs` channels turn with the next as many. Taking their length, and not where they happen to point,
/// makes the range hold at positions that calibration never reached.
void include_head(Range& range, std::span<const float> head, int pairs) {
  float longest = 0;
  for (int i = 0; i < pairs; ++i) longest = std::max(longest, head[i] * head[i] + head[i + pairs] * head[i + pairs]);
  if (pairs > 0) {
    range.include(std::sqrt(longest));
    range.include(-std::sqrt(longest));
  }
  include_values(range, head.subspan(2 * pairs));
}

/// One range for each head, or a single one for all.
void include_heads(std::span<Range> ranges, const Graph& graph, const Node& producer, const Matrix& value, int width) {
  const auto* rope = producer.as<Rope>();
  const int pairs = rope == nullptr ? 0 : graph.ropes[rope->spec].pairs();
  for (size_t head = 0; head < value.values.size() / width; ++head) {
    Range range = ranges[head % ranges.size()];
    include_head(range, std::span(value.values).subspan(head * width, width), pairs);
    ranges[head % ranges.size()] = range;
  }
}

void include_top_scores(Attention& op, const Matrix& queries, const Matrix& keys, const Window& window,
                        ThreadPool& pool) {
  constexpr int kBand = 128;  // of rows, so that little is computed that they do not see
  const auto seen_from = [&](int row) { return op.rows_seen(row, window.positions); };
  pool.for_each(op.heads, [&](int head, int /*thread*/) {
    const int key_column = head / (op.heads / op.kv_heads) * op.head_dim;
    for (int first = 0; first < queries.rows; first += kBand) {
      const int rows = std::min(kBand, queries.rows - first);
      const RowSpan any = {seen_from(first).first, seen_from(first + rows - 1).end};
      Matrix scores(rows, any.size());
      multiply_floats(view_of(queries, first, rows, head * op.head_dim, op.head_dim),
                      view_of(keys, any.first, any.size(), key_column, op.head_dim), writable_rows_of(scores), nullptr);
      for (int row = 0; row < rows; ++row) {
        const RowSpan seen = seen_from(first + row);
        op.top_scores[head].include(std::ranges::max(scores.row(row).subspan(seen.first - any.first, seen.size())) *
                                    op.scale);
      }
    }
  });
}

/// Tokens that the text lacks have embeddings too.
void include_table(Node& node, const Weight& table, int first_row, int stride) {
  std::vector<float> embedding(node.width);
  for (int row = first_row; row < table.rows; row += stride) {
    table.read_row(row, embedding);
    include_head(node.range, embedding, 0);
  }
  table.page_out();
}

void include_experts(const Graph& graph, Node& node, const Matrix& x, const Matrix& logits, ThreadPool& pool) {
  Experts& op = std::get<Experts>(node.op);
  op.inner.resize(Experts::kInnerNodes);
  for (int expert = 0; expert < std::ssize(op.experts); ++expert) {
    Matrix rows = routing_to(op, expert, logits).take(x);
    if (rows.rows == 0) rows.append(x.row(x.rows - 1));  // its weights may be larger than the others'
    walk_expert(graph, node, expert, std::move(rows), LinearInputs::Int8, pool,
                [&](const NodeResult& at) { include_head(op.inner[at.id - 1], at.output.values, 0); });
  }
}

/// Widens a node's ranges to hold what it computed.
void observe_ranges(const Graph& graph, Node& node, const Operands& inputs, const Matrix& output, const Window& window,
                    ThreadPool& pool) {
  if (!std::ranges::all_of(output.values, [](float value) { return std::isfinite(value); })) {
    throw Error("layer {}, {}: the values are not finite on the calibration text", node.layer, node.name);
  }
  const auto* rope = node.as<Rope>();
  include_heads({&node.range, 1}, graph, node, output, rope == nullptr ? output.columns : rope->head_dim);
  const auto of_attention = [&](Attention& op) {
    op.keys.resize(op.kv_heads);
    op.values.resize(op.kv_heads);
    op.top_scores.resize(op.heads);
    include_heads(op.keys, graph, graph.nodes[node.inputs[1]], *inputs[1], op.head_dim);
    include_heads(op.values, graph, graph.nodes[node.inputs[2]], *inputs[2], op.head_dim);
    include_top_scores(op, *inputs[0], *inputs[1], window, pool);
  };
  std::visit(
      Overloaded{of_attention, [&](Experts& /*op*/) { include_experts(graph, node, *inputs[0], *inputs[1], pool); },
                 [](AnyOf<Embed, EmbedPatches, InputRows, Linear, RmsNorm, LayerNorm, Rope, Add, Gated, Activate,
                          SelectRows, CausalConv, Hadamard, DeltaRule, Scale, LookUp> auto& /*has_no_inner_range*/) {}},
      node.op);
}

}  // namespace

void calibrate_ranges(Graph& graph, const std::vector<Window>& windows, ThreadPool& pool, Reporter& reporter,
                      LinearInputs linear_inputs) {
  for (Node& node : graph.nodes) {
    if (const auto* all = node.as<Embed>()) include_table(node, graph.weights[all->table], 0, 1);
    if (const auto* some = node.as<LookUp>()) include_table(node, graph.weights[some->table], some->part, some->parts);
  }
  walk(
      graph, windows, "calibrating ranges", pool, reporter,
      [&](const NodeResult& at) { observe_ranges(graph, graph.nodes[at.id], at.inputs, at.output, at.window, pool); },
      linear_inputs);
}

}  // namespace hexlm
