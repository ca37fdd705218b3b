#include "quant/rounding/rounding.hpp"

#include <fmt/format.h>

#include <numeric>

#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"
#include "quant/math/walk.hpp"
#include "quant/rounding/couplings.hpp"

namespace hexlm {
namespace {

/// For each row, the sum of its squares, each times its column's weight.
std::vector<double> weighted_squares(const Matrix& matrix, std::span<const float> weights, ThreadPool& pool) {
  Matrix squares = matrix;
  for (float& value : squares.values) value *= value;
  Matrix sums(matrix.rows, 1);
  multiply_floats(rows_of(squares), {weights.data(), 1, matrix.columns, weights.size()}, writable_rows_of(sums), &pool);
  return {sums.values.begin(), sums.values.end()};
}

/// What the windows show of one linear.
class Curvature {
 public:
  /// A weight's rounding error goes with the size of its row times that of its column.
  explicit Curvature(const Weight& weight) : row_sizes_(weight.rows), column_sizes_(weight.columns) {
    std::vector<float> values(weight.columns);
    for (int row = 0; row < weight.rows; ++row) {
      weight.read_row(row, values);
      const float length = length_of(values);
      row_sizes_[row] = length * length;
      for (size_t i = 0; i < values.size(); ++i)
        column_sizes_[i] += values[i] * values[i] / row_sizes_[row] / weight.rows;
    }
  }

  void add(const Matrix& inputs, const Matrix& gradient, size_t window, ThreadPool& pool) {
    // The few largest gradients are those of attention's sinks, which the fit takes care of.
    constexpr double kOrdinaryShare = 0.98;
    const std::vector<double> of_inputs = weighted_squares(inputs, column_sizes_, pool);
    const std::vector<double> of_outputs = weighted_squares(gradient, row_sizes_, pool);
    std::vector<double> sorted = of_outputs;
    std::ranges::sort(sorted);
    const double most = sorted[static_cast<size_t>(kOrdinaryShare * static_cast<double>(sorted.size() - 1))];
    for (int row = 0; row < inputs.rows; ++row) plain_loss += of_inputs[row] * std::min(of_outputs[row], most);
    outputs.add(gradient, window, pool);
  }

  double plain_loss = 0;  // of rounding to nearest
  CouplingEstimator outputs;

 private:
  std::vector<float> row_sizes_;
  std::vector<float> column_sizes_;
};

std::string entry_for(int layer) { return fmt::format("couplings{}", layer); }

void add_tensors(TensorMap& tensors, WeightId id, const std::vector<OutputBlock>& blocks) {
  for (size_t i = 0; i < blocks.size(); ++i) {
    tensors[fmt::format("{}.{}.rows", id, i)] = Tensor::copy_of(DType::I32, {blocks[i].lower.rows}, blocks[i].rows);
    tensors[fmt::format("{}.{}.lower", id, i)] = tensor_of(blocks[i].lower);
  }
}

class CurvatureMeter {
 public:
  CurvatureMeter(const Graph& graph, const Journal& journal, ThreadPool& pool)
      : graph_(graph), journal_(journal), pool_(pool) {}

  std::vector<double> run(std::span<const Window> windows, Reporter& reporter) && {
    const BackwardPass pass = {.label = "measuring sensitivity",
                               .start = drawn_loss(graph_, pool_),
                               .visit = std::bind_front(&CurvatureMeter::visit, this),
                               .finish_layer = std::bind_front(&CurvatureMeter::finish_layer, this),
                               .linear_inputs = LinearInputs::Int8};
    backpropagate(graph_, windows, pass, pool_, reporter);
    return std::move(sensitivities_);
  }

 private:
  struct Measured {
    Curvature curvature;
    WeightId first_reader;  // of its input
  };

  void visit(const NodeGradients& at) {
    const Node& node = graph_.nodes[at.id];
    if (node.is<Linear>()) add(graph_.nodes, at.id, *at.inputs[0], at.of_output, at.window);
    for (int expert = 0; node.is<Experts>() && expert < std::ssize(node.as<Experts>()->experts); ++expert)
      visit_expert(at, expert);
  }

  void visit_expert(const NodeGradients& at, int expert) {
    const Node& node = graph_.nodes[at.id];
    const RoutedRows routing = routing_to(*node.as<Experts>(), expert, *at.inputs[1]);
    if (routing.rows.empty()) return;
    const std::vector<Node> nodes = expand_expert(graph_, node, expert);
    const Window none;
    Walker walker{&graph_,           &none, LinearInputs::Int8, nodes, /*next=*/1, {{0, routing.take(*at.inputs[0])}},
                  /*keeps_all=*/true};
    walker.run_up_to(static_cast<ValueId>(nodes.size()), pool_);
    std::vector<Matrix> gradients(nodes.size());
    gradients.back() = routing.weighted(routing.take(at.of_output));
    if (!backward_) backward_.emplace(graph_, pool_, LinearInputs::Int8);
    for (ValueId id = walker.next - 1; id > 0; --id) {
      const Operands inputs = walker.inputs_of(id);
      if (nodes[id].is<Linear>()) add(nodes, id, *inputs[0], gradients[id], at.window);
      if (nodes[id].inputs[0] == 0) continue;
      std::vector<Matrix> parts = backward_->through(nodes[id], inputs, gradients[id], none);
      for (size_t i = 0; i < parts.size(); ++i) gradients[nodes[id].inputs[i]] = std::move(parts[i]);
    }
  }

  void add(std::span<const Node> nodes, ValueId id, const Matrix& inputs, const Matrix& gradient, size_t window) {
    const auto is_reader = [&](const Node& other) {
      return other.is<Linear>() && other.inputs == nodes[id].inputs && other.layer == nodes[id].layer;
    };
    const WeightId first_reader = std::ranges::find_if(nodes.subspan(1), is_reader)->as<Linear>()->weight;
    const WeightId weight = nodes[id].as<Linear>()->weight;
    if (!linears_.contains(weight)) linears_.emplace(weight, Measured{Curvature(graph_.weights[weight]), first_reader});
    linears_.at(weight).curvature.add(inputs, gradient, window, pool_);
    if (weight == first_reader) inputs_[weight].add(inputs, window, pool_);
  }

  void finish_layer(int layer) {
    std::map<WeightId, double> left_by_inputs;
    for (const auto& [weight, estimator] : std::exchange(inputs_, {}))
      left_by_inputs[weight] = estimator.loss_left(pool_);
    TensorMap tensors;
    for (const auto& [weight, measured] : std::exchange(linears_, {})) {
      const Couplings outputs = measured.curvature.outputs.finish(pool_);
      const auto inputs = left_by_inputs.find(measured.first_reader);
      sensitivities_[weight] =
          measured.curvature.plain_loss * outputs.loss_left * (inputs == left_by_inputs.end() ? 1 : inputs->second);
      add_tensors(tensors, weight, outputs.blocks);
    }
    backward_.reset();
    if (!tensors.empty()) journal_.write(entry_for(layer), std::move(tensors));
  }

  const Graph& graph_;
  const Journal& journal_;
  ThreadPool& pool_;
  std::vector<double> sensitivities_ = std::vector<double>(graph_.weights.size());

  // Of the layer at hand.
  std::map<WeightId, Measured> linears_;
  std::map<WeightId, CouplingEstimator> inputs_;  // by their first reader
  std::optional<Backward> backward_;              // through its experts
};

}  // namespace

std::vector<double> measure_curvatures(const Graph& graph, std::span<const Window> windows, const Journal& journal,
                                       ThreadPool& pool, Reporter& reporter) {
  const std::string entry = "sensitivities";
  if (journal.has(entry)) return values_of<double>(journal.read(entry).at(entry));
  std::vector<double> sensitivities = CurvatureMeter(graph, journal, pool).run(windows, reporter);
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
