#include "quant/passes/passes.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <random>

#include "base/error.hpp"
#include "quant/math/algebra.hpp"

namespace hexlm {
namespace {

/// What happens to one weight. Gains and rotations on either side, in this order.
struct Change {
  std::vector<float> gain;  // of its inputs
  bool inputs_by_head = false;
  bool inputs = false;
  bool outputs_by_head = false;
  bool outputs = false;
  int head_dim = 0;
  std::optional<Hadamard> transform;  // of its inputs, in the place of their rotation

  Change of_inputs() const { return {gain, inputs_by_head, inputs, false, false, head_dim, transform}; }
  Change of_outputs() const { return {.outputs_by_head = outputs_by_head, .outputs = outputs, .head_dim = head_dim}; }
};

/// Finds the changes that a rotation needs. Throws at a node that it cannot pass.
class RotationPlan {
 public:
  explicit RotationPlan(Graph graph) : graph_(std::move(graph)) {
    if (graph_.has_normed_branches()) {
      rotate_branches();
    } else {
      rotate_stream();
    }
  }

  Graph& graph() { return graph_; }
  const std::map<WeightId, Change>& changes() const { return changes_; }

  /// The linear that was put before a tied head.
  std::optional<ValueId> gain_node() const { return gain_node_; }

 private:
  [[noreturn]] static void refuse(const Node& node) {
    throw Error("a rotation cannot pass {} ({})", node.name, name_of(node.op));
  }

  /// Follows it from the embedding.
  void rotate_stream() {
    keep_head_tied();
    std::vector<bool> is_stream(graph_.size());
    for (ValueId id = 0; id < graph_.size(); ++id) {
      Node& node = graph_.nodes[id];
      const bool reads_stream = std::ranges::any_of(node.inputs, [&](ValueId input) { return is_stream[input]; });
      if (reads_stream && graph_.readers(id).empty()) refuse(node);  // an output would come out rotated
      if (const auto* embed = node.as<Embed>()) {
        changes_[embed->table].inputs = is_stream[id] = true;
      } else if (const auto* patches = node.as<EmbedPatches>()) {
        changes_[patches->weight].outputs = is_stream[id] = true;
        for (const WeightId added : {patches->bias, patches->places}) {
          if (added != kNoWeight) changes_[added].inputs = true;
        }
      } else if (const auto* attention = node.as<Attention>(); attention != nullptr && !reads_stream) {
        rotate_values(id, attention->head_dim);
      } else if (reads_stream && traits_of(node.op).commutes_with_rotation) {
        is_stream[id] = true;
        for (const ValueId input : node.inputs) {
          if (!is_stream[input]) rotate_writer(input);
        }
      } else if (reads_stream) {
        const std::vector<float> gain = take_gain(id);
        for (const ValueId reader : graph_.readers(id)) rotate_reader(graph_.nodes[reader], gain);
      }
    }
  }

  /// Where the stream has to stay as it is, each branch gets a rotation of its own input, which is computed as the
  /// model runs. The gain stays before it: such models silence their stream's loudest channels there.
  void rotate_branches() {
    for (ValueId id = 0; id < graph_.layer(graph_.layers()).first; ++id) {
      const Node& node = graph_.nodes[id];
      const std::vector<ValueId> readers = graph_.readers(id);
      if (const auto* attention = node.as<Attention>()) {
        rotate_values(id, attention->head_dim);
      } else if (node.is<RmsNorm>() && node.as<RmsNorm>()->gain != kNoWeight &&
                 std::ranges::all_of(readers, [&](ValueId reader) { return graph_.nodes[reader].is<Linear>(); })) {
        transform_behind(id);
      }
    }
  }

  /// Random signs go into the gain. Without them, what all channels have in common would become an outlier.
  void transform_behind(ValueId norm) {
    const Node node = graph_.nodes[norm];
    Weight& gain = graph_.weights[node.as<RmsNorm>()->gain];
    std::mt19937 random(norm);
    std::vector<float> signs(gain.columns);
    Matrix values = gain.to_matrix();
    for (int i = 0; i < values.columns; ++i) values.values[i] *= signs[i] = random() % 2 == 0 ? 1 : -1;
    gain = float_weight(gain.name, values);
    const Hadamard transform = {std::gcd(node.width, Hadamard::kLargestBlock)};
    for (const ValueId reader : graph_.readers(norm)) {
      Change& change = changes_[graph_.nodes[reader].as<Linear>()->weight];
      change.gain = signs;
      change.transform = transform;
    }
    graph_.insert_after(norm,
                        {.name = node.name + ".hadamard", .op = transform, .inputs = {norm}, .layer = node.layer});
  }

  /// The table cannot take the final norm's gain, so an identity goes between the two and takes it.
  void keep_head_tied() {
    const Node head = graph_.nodes.back();
    if (head.as<Linear>() == nullptr || head.as<Linear>()->weight != graph_.embedding_table()) return;
    const std::string name = graph_.nodes[head.inputs[0]].name + kRotatedGain;
    const auto weight = static_cast<WeightId>(graph_.weights.size());
    graph_.weights.push_back(float_weight(name + ".weight", identity_matrix(graph_.hidden_size())));
    gain_node_ = graph_.insert_after(head.inputs[0],
                                     {.name = name, .op = Linear{weight}, .inputs = head.inputs, .layer = head.layer});
    changes_[weight].outputs = true;
  }

  /// Leaves a gain of ones. LayerNorm's bias goes into the biases of its readers. Experts have none, so before them it
  /// is divided by the gain, which they will multiply it by.
  std::vector<float> take_gain(ValueId norm) {
    const Node& node = graph_.nodes[norm];
    const auto* rms = node.as<RmsNorm>();
    const auto* centred = node.as<LayerNorm>();
    if (centred == nullptr && rms == nullptr) refuse(node);
    const int width = node.width / (centred != nullptr ? centred->groups : rms->groups);
    if (width % graph_.hidden_size() != 0) refuse(node);
    const WeightId id = centred != nullptr ? centred->gain : rms->gain;
    Matrix ones(1, width);
    std::ranges::fill(ones.values, 1);
    if (id == kNoWeight) return ones.values;
    std::vector<float> gain = graph_.weights[id].to_matrix().values;
    graph_.weights[id] = float_weight(graph_.weights[id].name, ones);
    if (centred == nullptr || hand_bias_on(norm, centred->bias)) return gain;

    constexpr float kLargestBias = 64;  // a larger one would drown the normalized values beside it
    Weight& bias = graph_.weights[centred->bias];
    Matrix values = bias.to_matrix();
    for (int i = 0; i < values.columns; ++i) {
      if (std::abs(values.values[i]) > kLargestBias * std::abs(gain[i])) refuse(node);
      if (values.values[i] != 0) values.values[i] /= gain[i];
    }
    bias = float_weight(bias.name, values);
    changes_[centred->bias].inputs = true;
    return gain;
  }

  /// Returns false, and changes nothing, unless only linears without adapters read the norm.
  bool hand_bias_on(ValueId norm, WeightId id) {
    const std::vector<ValueId> readers = graph_.readers(norm);
    const auto takes_bias = [&](ValueId reader) {
      const auto* linear = graph_.nodes[reader].as<Linear>();
      return linear != nullptr && !graph_.updates.contains(linear->weight);
    };
    if (!std::ranges::all_of(readers, takes_bias)) return false;
    const std::vector<float> shift = graph_.weights[id].to_matrix().values;
    graph_.weights[id] = float_weight(graph_.weights[id].name, Matrix(1, graph_.weights[id].columns));
    for (const ValueId reader : readers) {
      Node& node = graph_.nodes[reader];
      Linear& linear = std::get<Linear>(node.op);
      if (linear.bias == kNoWeight) {
        linear.bias = static_cast<WeightId>(graph_.weights.size());
        graph_.weights.push_back(float_weight(node.name + ".bias", Matrix(1, node.width)));
      }
      Matrix bias = graph_.weights[linear.bias].to_matrix();
      std::vector<float> row(graph_.nodes[norm].width);
      for (int channel = 0; channel < node.width; ++channel) {
        graph_.weights[linear.weight].read_row(channel, row);
        for (auto group = row.begin(); group != row.end(); group += std::ssize(shift))
          bias.values[channel] += static_cast<float>(std::inner_product(shift.begin(), shift.end(), group, 0.0));
      }
      graph_.weights[linear.bias] = float_weight(graph_.weights[linear.bias].name, bias);
    }
    return true;
  }

  void rotate_reader(const Node& node, const std::vector<float>& gain) {
    std::vector<WeightId> weights;
    if (const auto* linear = node.as<Linear>()) {
      weights = {linear->weight};
    } else if (const auto* mixture = node.as<Experts>()) {
      for (const Expert& expert : mixture->experts) weights.insert(weights.end(), {expert.gate, expert.up});
    } else {
      refuse(node);
    }
    for (const WeightId id : weights) {
      changes_[id].gain = gain;
      changes_[id].inputs = true;
    }
  }

  void rotate_writer(ValueId id) {
    const Node& node = graph_.nodes[id];
    if (graph_.readers(id).size() != 1) refuse(node);
    if (const auto* linear = node.as<Linear>()) {
      changes_[linear->weight].outputs = true;
      if (linear->bias != kNoWeight) changes_[linear->bias].inputs = true;
    } else if (const auto* mixture = node.as<Experts>()) {
      for (const Expert& expert : mixture->experts) changes_[expert.down].outputs = true;
    } else if (!node.is<InputRows>()) {  // which come rotated, as embeddings do
      refuse(node);
    }
  }

  void rotate_values(ValueId attention, int head_dim) {
    const ValueId source = graph_.nodes[attention].inputs[2];
    const std::vector<ValueId> readers = graph_.readers(attention);
    const auto* values = graph_.nodes[source].as<Linear>();
    const auto* output = readers.size() == 1 ? graph_.nodes[readers[0]].as<Linear>() : nullptr;
    if (values == nullptr || output == nullptr || graph_.readers(source).size() != 1) return;
    const auto mark = [&](WeightId id, bool Change::*side) {
      changes_[id].*side = true;
      changes_[id].head_dim = head_dim;
    };
    mark(values->weight, &Change::outputs_by_head);
    if (values->bias != kNoWeight) mark(values->bias, &Change::inputs_by_head);
    mark(output->weight, &Change::inputs_by_head);
  }

  Graph graph_;
  std::map<WeightId, Change> changes_;
  std::optional<ValueId> gain_node_;
};

void rotate_rows(Matrix& matrix, int size, ThreadPool& pool) {
  const Rotation rotation(size, /*seed=*/1);
  pool.for_each(matrix.rows, [&](int row, int /*thread*/) { rotation.apply(matrix.row(row)); });
}

/// A row of inputs may be several of the stream's, side by side.
Matrix changed(Matrix matrix, const Change& change, int stream_width, ThreadPool& pool) {
  for (size_t first = 0; !change.gain.empty() && first < matrix.values.size(); first += change.gain.size()) {
    for (size_t i = 0; i < change.gain.size(); ++i) matrix.values[first + i] *= change.gain[i];
  }
  if (change.inputs || change.inputs_by_head) rotate_rows(matrix, change.inputs ? stream_width : change.head_dim, pool);
  if (change.transform)
    pool.for_each(matrix.rows, [&](int row, int /*thread*/) { change.transform->transform(matrix.row(row)); });
  if (!change.outputs && !change.outputs_by_head) return matrix;
  matrix = transposed(matrix);
  rotate_rows(matrix, change.outputs ? matrix.columns : change.head_dim, pool);
  return transposed(matrix);
}

/// A rotated gain is nearly a multiple of the identity, whose diagonal would set a step far too coarse for the rest.
/// So the norm before it takes that multiple, and its output goes around the matrix.
void bypass_diagonal(Graph& graph, ValueId id, const WeightStore& store) {
  const Node node = graph.nodes[id];
  Weight& weight = graph.weights[node.as<Linear>()->weight];
  Matrix matrix = weight.to_matrix();
  float mean = 0;
  for (int i = 0; i < matrix.rows; ++i) mean += matrix.row(i)[i] / static_cast<float>(matrix.rows);
  const std::vector<WeightId> of_norm = weights_of(graph.nodes[node.inputs[0]].op);
  if (!std::isnormal(mean) || of_norm.empty()) return;
  for (float& value : matrix.values) value /= mean;
  for (int i = 0; i < matrix.rows; ++i) matrix.row(i)[i] -= 1;
  store.replace(weight, matrix);
  for (const WeightId vector : of_norm) {
    Matrix values = graph.weights[vector].to_matrix();
    for (float& value : values.values) value *= mean;
    store.replace(graph.weights[vector], values);
  }
  graph.insert_after(id,
                     {.name = node.name + ".sum", .op = Add{}, .inputs = {node.inputs[0], id}, .layer = node.layer});
}

}  // namespace

void rotate(Graph& graph, const WeightStore& store, ThreadPool& pool, Reporter& reporter) {
  std::optional<RotationPlan> plan;
  try {
    plan.emplace(graph);
  } catch (const Error& error) {
    reporter.note(fmt::format("quantizing without rotation, which is less accurate: {}", error.what()));
    return;
  }
  Progress progress(reporter, "rotating", std::ssize(plan->changes()));
  const auto apply = [&](Weight& weight, const Change& change) {
    store.replace(weight, changed(weight.to_matrix(), change, graph.hidden_size(), pool));
  };
  for (const auto& [id, change] : plan->changes()) {
    apply(plan->graph().weights[id], change);
    if (const auto update = plan->graph().updates.find(id); update != plan->graph().updates.end()) {
      apply(update->second.a, change.of_inputs());
      apply(update->second.b, change.of_outputs());
    }
    progress.advance();
  }
  graph = std::move(plan->graph());
  if (const std::optional<ValueId> id = plan->gain_node()) bypass_diagonal(graph, *id, store);
}

bool can_rotate_stream(const Graph& graph) try {
  const RotationPlan plan(graph);
  return !graph.has_normed_branches();
} catch (const Error&) {
  return false;
}

void rotate_embeddings(Graph& tower, const WeightStore& store, ThreadPool& pool) {
  for (const Output& output : tower.outputs) {
    const Node& node = tower.nodes[output.value];
    for (const WeightId id : weights_of(node.op)) {
      Weight& weight = tower.weights[id];
      const bool is_bias = id != node.as<Linear>()->weight;
      store.replace(weight, changed(weight.to_matrix(), {.inputs = is_bias, .outputs = !is_bias}, node.width, pool));
    }
  }
}

}  // namespace hexlm
