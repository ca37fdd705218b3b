#include "graph/reference.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.hpp"
#include "graph/routing.hpp"

namespace hexlm {
namespace {

double plain_dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus<>(), std::multiplies<double>());
}

class PlainOps {
 public:
  PlainOps(const Graph& graph, const Operands& inputs, const Window& window)
      : graph_(graph), inputs_(inputs), window_(window) {}

  Matrix operator()(const Embed& op) const {
    if (window_.inputs.rows > 0) return window_.inputs;
    const Weight& table = graph_.weights[op.table];
    Matrix out(window_.rows(), table.columns);
    for (int row = 0; row < out.rows; ++row) table.read_row(window_.tokens[row], out.row(row));
    return out;
  }

  Matrix operator()(const EmbedPatches& op) const {
    Matrix out = project(window_.inputs, op.weight);
    std::vector<float> place(out.columns);
    for (int row = 0; row < out.rows; ++row) {
      if (op.places != kNoWeight) graph_.weights[op.places].read_row(place_of(op, window_.positions[row]), place);
      for (int i = 0; i < out.columns; ++i) out.row(row)[i] += element(op.bias, i, 0) + place[i];
    }
    return out;
  }

  Matrix operator()(const Linear& op) const {
    Matrix out = project(*inputs_[0], op.weight);
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] += element(op.bias, i, 0);
    return out;
  }

  Matrix operator()(const RmsNorm& op) const {
    Matrix out = *inputs_[0];
    const size_t width = out.columns / op.groups;
    for (size_t start = 0; start < out.values.size(); start += width) {
      const std::span x = std::span(out.values).subspan(start, width);
      const double rms = std::sqrt(plain_dot(x, x) / width + op.epsilon);
      for (size_t i = 0; i < width; ++i) x[i] = x[i] / rms * element(op.gain, i, 1);
    }
    return out;
  }

  Matrix operator()(const LayerNorm& op) const {
    Matrix out = *inputs_[0];
    const size_t width = out.columns / op.groups;
    for (size_t start = 0; start < out.values.size(); start += width) {
      const std::span x = std::span(out.values).subspan(start, width);
      const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
      for (float& value : x) value -= mean;
      const double deviation = std::sqrt(plain_dot(x, x) / width + op.epsilon);
      for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / deviation * element(op.gain, i, 1) + element(op.bias, i, 0);
    }
    return out;
  }

  Matrix operator()(const Rope& op) const {
    const RopeSpec& spec = graph_.ropes[op.spec];
    const int pairs = spec.pairs();
    std::vector<float> cos(pairs);
    std::vector<float> sin(pairs);
    Matrix out = *inputs_[0];
    for (int row = 0; row < out.rows; ++row) {
      spec.angles(window_.positions[row], window_.rows(), cos, sin);
      for (int start = 0; start < out.columns; start += op.head_dim) {
        const std::span x = inputs_[0]->row(row).subspan(start);
        for (int i = 0; i < pairs; ++i) {
          out.row(row)[start + i] = x[i] * cos[i] - x[i + pairs] * sin[i];
          out.row(row)[start + i + pairs] = x[i + pairs] * cos[i] + x[i] * sin[i];
        }
      }
    }
    return out;
  }

  Matrix operator()(const Attention& op) const {
    const auto head_of = [&](int input, int row, int head) {
      return inputs_[input]->row(row).subspan(head * op.head_dim, op.head_dim);
    };
    Matrix out(inputs_[0]->rows, inputs_[0]->columns);
    for (int row = 0; row < out.rows; ++row) {
      const auto [first, end] = rows_seen(op, row, window_.positions);
      for (int head = 0; head < op.heads; ++head) {
        const int kv_head = head / (op.heads / op.kv_heads);
        std::vector<double> shares;
        for (int key = first; key < end; ++key) {
          shares.push_back(plain_dot(head_of(0, row, head), head_of(1, key, kv_head)) * op.scale);
        }
        const double top = std::ranges::max(shares);
        for (double& share : shares) share = std::exp(share - top);
        const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
        for (int i = 0; i < op.head_dim; ++i) {
          double sum = 0;
          for (int key = first; key < end; ++key) sum += shares[key - first] * head_of(2, key, kv_head)[i];
          out.row(row)[head * op.head_dim + i] = sum / total;
        }
      }
    }
    return out;
  }

  Matrix operator()(const Add& /*op*/) const {
    Matrix out = *inputs_[0];
    for (size_t i = 0; i < out.values.size(); ++i) out.values[i] += inputs_[1]->values[i];
    return out;
  }

  Matrix operator()(const Gated& op) const { return gate(op.nonlinearity, *inputs_[0], *inputs_[1]); }

  Matrix operator()(const Activate& op) const {
    Matrix out = *inputs_[0];
    for (float& value : out.values) value = apply(op.nonlinearity, value);
    return out;
  }

  Matrix operator()(const SelectRows& op) const { return inputs_[0]->with_columns(inputs_[0]->columns * op.merged); }

  Matrix operator()(const Experts& op) const {
    Matrix out(inputs_[0]->rows, inputs_[0]->columns);
    Matrix x(1, out.columns);
    std::vector<Route> routes(op.chosen);
    for (int row = 0; row < out.rows; ++row) {
      std::ranges::copy(inputs_[0]->row(row), x.values.begin());
      route(op, inputs_[1]->row(row), routes);
      for (const Route& taken : routes) {
        const Expert& expert = op.experts[taken.expert];
        const Matrix y = project(gate(op.nonlinearity, project(x, expert.gate), project(x, expert.up)), expert.down);
        for (int i = 0; i < out.columns; ++i) out.row(row)[i] += taken.weight * y.values[i];
      }
    }
    return out;
  }

 private:
  /// An element of a gain or a bias that repeats along the rows, or `absent` if the op has none.
  float element(WeightId id, size_t index, float absent) const {
    return id == kNoWeight ? absent : graph_.weights[id].vector()[index % graph_.weights[id].columns];
  }

  Matrix project(const Matrix& x, WeightId id) const {
    const Matrix weight = graph_.weights[id].to_matrix();
    Matrix out(x.rows, weight.rows);
    for (int row = 0; row < out.rows; ++row) {
      for (int i = 0; i < out.columns; ++i) out.row(row)[i] = plain_dot(x.row(row), weight.row(i));
    }
    return out;
  }

  static Matrix gate(Nonlinearity nonlinearity, const Matrix& gates, Matrix ups) {
    for (size_t i = 0; i < ups.values.size(); ++i) ups.values[i] *= apply(nonlinearity, gates.values[i]);
    return ups;
  }

  const Graph& graph_;
  const Operands& inputs_;
  const Window& window_;
};

}  // namespace

Window Window::of_text(std::span<const Token> tokens) {
  Window window{{tokens.begin(), tokens.end()}, {}};
  for (int row = 0; row < window.rows(); ++row) window.positions.push_back({row, row, row});
  return window;
}

Window Window::of_patches(Matrix patches, std::vector<Position> positions) {
  const int rows = patches.rows;
  return {.tokens = Tokens(rows), .positions = std::move(positions), .inputs = std::move(patches)};
}

int place_of(const EmbedPatches& op, const Position& position) {
  const auto [window, y, x] = position;
  if (std::min(x, y) >= 0 && std::max(x, y) < op.side) return y * op.side + x;
  throw Error("the patch at row {} and column {} lies outside a tile of {} by {}", y, x, op.side, op.side);
}

float apply(Nonlinearity nonlinearity, float x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  if (nonlinearity == Nonlinearity::Silu) return x / (1 + std::exp(-double{x}));
  if (nonlinearity == Nonlinearity::QuickGelu) return x / (1 + std::exp(-double{kQuickGeluSlope} * x));
  if (nonlinearity == Nonlinearity::Gelu) return x * (1 + std::erf(x / sqrt2)) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2;
}

Matrix evaluate_plainly(const Graph& graph, const Node& node, const Operands& inputs, const Window& window) {
  return std::visit(PlainOps(graph, inputs, window), node.op);
}

Matrix evaluate_plainly(const Graph& graph, const Window& window) {
  std::vector<Matrix> values(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    Operands inputs;
    for (const ValueId input : graph.nodes[id].inputs) inputs.push_back(&values[input]);
    values[id] = evaluate_plainly(graph, graph.nodes[id], inputs, window);
  }
  return std::move(values.back());
}

}  // namespace hexlm
