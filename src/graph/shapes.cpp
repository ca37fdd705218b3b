#include "graph/shapes.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

class WidthRule {
 public:
  WidthRule(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  int operator()(const Embed& op) const {
    inputs<0>();
    return weight(op.table).columns;
  }

  int operator()(const EmbedPatches& op) const {
    inputs<0>();
    const int width = weight(op.weight).rows;
    if (op.bias != kNoWeight) expect_vector(op.bias, width);
    if (op.places == kNoWeight) return width;
    expect_equal(weight(op.places).columns, width, "channels for each place");
    expect_equal(weight(op.places).rows, int64_t{op.side} * std::abs(op.side), "places");
    expect_equal(graph_.max_context, weight(op.places).rows, "patches in a tile");
    return width;
  }

  int operator()(const Linear& op) const {
    const auto [x] = inputs<1>();
    const int outputs = project(op.weight, x);
    if (op.bias != kNoWeight) expect_vector(op.bias, outputs);
    if (op.activation_bits != 8 && op.activation_bits != 16)
      throw Error("its activations have {} bits, not 8 or 16", op.activation_bits);
    return outputs;
  }

  int operator()(const RmsNorm& op) const {
    const auto [x] = inputs<1>();
    expect_parts(x, op.groups, "groups");
    if (op.gain != kNoWeight) expect_vector(op.gain, x / op.groups);
    return x;
  }

  int operator()(const LayerNorm& op) const {
    const auto [x] = inputs<1>();
    expect_parts(x, op.groups, "groups");
    expect_vector(op.gain, x / op.groups);
    expect_vector(op.bias, x / op.groups);
    return x;
  }

  int operator()(const Rope& op) const {
    const auto [x] = inputs<1>();
    expect_parts(x, op.head_dim, "channels a head");
    if (op.spec < 0 || op.spec >= std::ssize(graph_.ropes)) throw Error("there is no RoPE number {}", op.spec);
    const RopeSpec& spec = graph_.ropes[op.spec];
    if (spec.pairs() < 1 || 2 * spec.pairs() > op.head_dim) {
      throw Error("{} pairs of channels do not fit a head of {}", spec.pairs(), op.head_dim);
    }
    if (spec.long_after > 0) expect_equal(std::ssize(spec.long_frequencies), spec.pairs(), "long frequencies");
    if (!spec.axes.empty()) expect_equal(std::ssize(spec.axes), spec.pairs(), "axes");
    for (const int axis : spec.axes) {
      if (axis < 0 || axis >= std::ssize(Position{})) throw Error("a position has no axis {}", axis);
    }
    return x;
  }

  int operator()(const Attention& op) const {
    const auto [queries, keys, values] = inputs<3>();
    expect_parts(queries, op.heads, "heads");
    if (op.kv_heads < 1 || op.heads % op.kv_heads != 0) {
      throw Error("{} query heads cannot share {} KV heads evenly", op.heads, op.kv_heads);
    }
    expect_equal(queries / op.heads, op.head_dim, "query channels a head");
    expect_equal(keys, op.kv_heads * op.head_dim, "key channels");
    expect_equal(values, keys, "value channels");
    if (op.window < 0) throw Error("the sliding window is {}", op.window);
    if (!node_.range.empty()) {
      expect_equal(std::ssize(op.keys), op.kv_heads, "key ranges");
      expect_equal(std::ssize(op.values), op.kv_heads, "value ranges");
      expect_equal(std::ssize(op.top_scores), op.heads, "score ranges");
    }
    return queries;
  }

  int operator()(const Add& /*op*/) const { return elementwise(); }
  int operator()(const Gated& /*op*/) const { return elementwise(); }
  int operator()(const Activate& /*op*/) const { return inputs<1>()[0]; }

  int operator()(const SelectRows& op) const {
    const auto [x] = inputs<1>();
    if (op.merged < 1 || op.merged > kMaxWidth / x) throw Error("{} rows of {} cannot become one", op.merged, x);
    return x * op.merged;
  }

  int operator()(const Experts& op) const {
    const auto [x, logits] = inputs<2>();
    expect_equal(logits, std::ssize(op.experts), "router logits");
    if (op.chosen < 1 || op.chosen > logits) throw Error("cannot choose {} of {} experts", op.chosen, logits);
    if (!node_.range.empty() || !op.inner.empty())
      expect_equal(std::ssize(op.inner), Experts::kInnerNodes, "inner ranges");
    const int inner = weight(op.experts.front().gate).rows;
    for (const Expert& expert : op.experts) {
      expect_equal(project(expert.gate, x), inner, "gate channels");
      expect_equal(project(expert.up, x), inner, "up channels");
      expect_equal(project(expert.down, inner), x, "down channels");
    }
    return x;
  }

 private:
  template <size_t kCount>
  std::array<int, kCount> inputs() const {
    expect_equal(std::ssize(node_.inputs), kCount, "inputs");
    std::array<int, kCount> widths{};
    std::ranges::transform(node_.inputs, widths.begin(), [&](ValueId input) {
      if (input < 0 || input >= graph_.size()) throw Error("its input %{} does not come before it", input);
      return graph_.nodes[input].width;
    });
    return widths;
  }

  const Weight& weight(WeightId id) const {
    if (id < 0 || id >= std::ssize(graph_.weights)) throw Error("there is no weight number {}", id);
    const Weight& found = graph_.weights[id];
    if (std::min(found.rows, found.columns) < 1 || std::max(found.rows, found.columns) > kMaxWidth) {
      throw Error("{} would be [{}, {}], but a side must be 1 to {}", found.name, found.rows, found.columns, kMaxWidth);
    }
    return found;
  }

  int project(WeightId id, int width) const {
    const Weight& matrix = weight(id);
    if (matrix.columns != width) throw Error("{} takes {} inputs, but gets {}", matrix.name, matrix.columns, width);
    return matrix.rows;
  }

  int elementwise() const {
    const auto [left, right] = inputs<2>();
    if (left != right) throw Error("its inputs have {} and {} channels", left, right);
    return left;
  }

  void expect_vector(WeightId id, int width) const {
    const Weight& vector = weight(id);
    if (vector.rows != 1 || vector.columns != width || vector.format != WeightFormat::Float) {
      throw Error("{} is {} [{}, {}], but must be {} floats", vector.name, name_of(vector.format), vector.rows,
                  vector.columns, width);
    }
  }

  static void expect_parts(int width, int divisor, std::string_view what) {
    if (divisor < 1 || width % divisor != 0) throw Error("a width of {} does not go with {} {}", width, divisor, what);
  }

  static void expect_equal(int64_t found, int64_t expected, std::string_view what) {
    if (found != expected) throw Error("it has {} {}, but needs {}", found, what, expected);
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

int infer_width(const Graph& graph, const Node& node) { return std::visit(WidthRule(graph, node), node.op); }

}  // namespace hexlm
