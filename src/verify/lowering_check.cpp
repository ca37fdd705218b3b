#include "verify/lowering_check.hpp"

#include "compiler/interface.hpp"
#include "compiler/lower_ops.hpp"
#include "cpu/evaluate.hpp"
#include "graph/routing.hpp"
#include "npu/emulator.hpp"
#include "verify/history.hpp"

namespace hexlm {
namespace {

using Values = std::map<ValueId, Matrix>;

Matrix part_of(const Matrix& whole, int first_row, int rows, int first_column, int columns) {
  Matrix part(0, columns);
  for (int row = 0; row < rows; ++row) part.append(whole.row(first_row + row).subspan(first_column, columns));
  return part;
}

OpError output_of_node(const Node& node) { return {.layer = node.layer, .op = node.name, .range = {node.name}}; }

OpError head_of_node(const Node& node, KvSide side, int head) {
  const bool keys = side == KvSide::Keys;
  return {.layer = node.layer,
          .op = fmt::format("the {} of {}", keys ? "keys" : "values", node.name),
          .range = {node.name, keys ? RangeId::Of::Keys : RangeId::Of::Values, head},
          .is_cached = node.as<Attention>()->causal};
}

/// One launch that the emulator has made.
struct Launched {
  const StaticGraph& graph;
  const Ports& ports;
  int rows = 0;  // that are no padding
  std::map<TensorId, Matrix> results;
  std::map<std::string_view, const StaticTensor*> by_name;  // its inputs and outputs

  std::span<const std::byte> bytes_of(const StaticTensor& tensor) const {
    return find_port(tensor.role == Role::Input ? ports.inputs : ports.outputs, tensor.name, tensor.bytes()).bytes;
  }

  Matrix values_of(const StaticTensor& tensor) const {
    Matrix values(rows, tensor.columns);
    tensor.encoding.decode(bytes_of(tensor).data(), values.values);
    return values;
  }

  Matrix value_of(const Origin& origin, int width) const {
    Matrix value(rows, width);
    for (int row = 0; row < rows; ++row) {
      auto next = value.row(row).begin();
      for (const TensorId part : origin.results) {
        const float scale = graph.tensors[part].encoding.scale;
        next = std::ranges::transform(results.at(part).row(row), next, [&](float steps) { return steps * scale; }).out;
      }
    }
    return value;
  }
};

class CheckedEmulator final : public Device {
 public:
  CheckedEmulator(const Graph& graph, const Lowered& lowered, OpLedger& ledger, ThreadPool& pool)
      : graph_(graph), lowered_(lowered), names_(graph, {1, 0}), ledger_(ledger), pool_(pool) {
    for (const Step& step : lowered.program.schedules.front().steps) {
      const auto* mixture = std::get_if<MixExperts>(&step);
      for (int expert = 0; mixture != nullptr && expert < std::ssize(mixture->experts); ++expert)
        experts_[expert_graph_name(graph.nodes[mixture->node].layer, expert)] = {mixture->node, expert};
    }
    for (const ValueId id : graph.attention_nodes()) {
      const Attention& op = *graph.nodes[id].as<Attention>();
      const std::vector heads(op.kv_heads, HeadHistory(op.head_dim));
      histories_[id] = {heads, heads};
    }
  }

  void announce(const Chunk& chunk, int most_past) override {
    constexpr int kStartRows = 128;
    checks_ = chunk.past < kStartRows || chunk.past == most_past;
    past_ = chunk.past;
    logit_rows_left_ = chunk.logit_rows;
    window_ = {{chunk.tokens.begin(), chunk.tokens.end()},
               {chunk.positions.begin(), chunk.positions.end()},
               chunk.final_length - chunk.rows(),
               Matrix(0, graph_.hidden_size())};
    window_.inputs.append(chunk.embeddings);
    values_.clear();
    routed_.clear();
  }

  void execute(std::string_view name, const Ports& ports, Reporter& reporter) override {
    Launched launch{find_graph(lowered_.graphs, name), ports, window_.rows()};
    emulate(launch, reporter);
    if (const auto expert = experts_.find(name); expert != experts_.end()) {
      if (checks_) check_expert(launch, expert->second.first, expert->second.second);
    } else if (checks_) {
      check_layers(launch);
    } else {
      for (const Origin& origin : launch.graph.origins) {
        if (histories_.contains(origin.value)) follow_cache(launch, origin.value, nullptr);
      }
    }
  }

 private:
  struct Routed {
    Matrix inputs;
    Matrix outputs;
  };

  [[noreturn]] static void refuse(FaultKind kind, const Node& node, const Launched& launch, std::string evidence) {
    throw FaultFound({kind, node.layer, node.name, launch.graph.name, std::move(evidence), kOwnFaultRemedy});
  }

  void emulate(Launched& launch, Reporter& reporter) const {
    const StaticGraph& graph = launch.graph;
    for (const StaticTensor& tensor : graph.tensors) {
      if (tensor.role == Role::Input || tensor.role == Role::Output) launch.by_name[tensor.name] = &tensor;
    }
    for (const StaticNode& node : graph.nodes) {
      try {
        for (const TensorId input : node.inputs) {
          if (graph.tensors[input].role == Role::Input) launch.bytes_of(graph.tensors[input]);
        }
      } catch (const Error& error) {
        throw FaultFound(
            {FaultKind::Lowering, node.layer, graph.label(node), graph.name, error.what(), kOwnFaultRemedy});
      }
    }
    emulate_launch(graph, graph_.weights, launch.ports, pool_, reporter, [&](const StaticNode& node, Matrix& steps) {
      if (checks_ && std::ranges::count(graph.origins[node.origin].results, node.output) > 0)
        launch.results[node.output] = steps;
    });
  }

  void check_expert(Launched& launch, ValueId experts, int expert) {
    launch.rows = launch.graph.tensors.front().rows;
    Values values = {{0, launch.values_of(launch.graph.tensors.front())}};
    check_ops(launch, expand_expert(graph_, graph_.nodes[experts], expert), values);
    const Matrix none(0, graph_.hidden_size());
    Routed& routed = routed_.try_emplace(expert, Routed{none, none}).first->second;
    routed.inputs.append(values.at(0).values);
    routed.outputs.append(values.at(Experts::kInnerNodes).values);
  }

  void check_layers(Launched& launch) {
    const ValueId stream = launch.graph.origins.front().value - 1;
    const Node& reader = graph_.nodes[stream + 1];
    const StaticTensor& input = launch.graph.tensors.front();
    const Node* writer = values_.contains(stream) ? nullptr : &do_hosts_part(launch, stream);
    Matrix expected = values_.at(stream);
    if (reader.layer == graph_.layers()) {
      launch.rows = std::min(logit_rows_left_, input.rows);
      expected = expected.with_columns(input.columns);
      expected = part_of(expected, expected.rows - logit_rows_left_, launch.rows, 0, expected.columns);
      logit_rows_left_ -= launch.rows;
    }
    Values values = {{stream, launch.values_of(input)}};
    ledger_.enter(writer != nullptr ? output_of_node(*writer) : OpError{reader.layer, "the stream into " + reader.name},
                  launch.graph.name, {expected, values.at(stream), input.encoding});
    check_ops(launch, graph_.nodes, values);
    if (reader.layer < graph_.layers()) values_ = std::move(values);
  }

  /// Computes a stream that no launch does, and returns the node that makes it.
  const Node& do_hosts_part(const Launched& launch, ValueId stream) {
    if (stream == 0) {
      values_[0] = window_.inputs.rows > 0 ? window_.inputs : evaluate(graph_, graph_.nodes[0], {}, window_, pool_);
      return graph_.nodes[0];
    }
    const Node& node = graph_.nodes[stream - 1];
    const auto* op = node.as<Experts>();
    if (op == nullptr || !values_.contains(node.inputs[1]))
      refuse(FaultKind::Lowering, graph_.nodes[stream + 1], launch, "it is launched before the layer that it follows");
    Matrix sums = values_.at(stream_before_experts(graph_, stream - 1));
    std::vector<Route> routes(op->chosen);
    for (int row = 0; row < sums.rows; ++row) {
      route(*op, values_.at(node.inputs[1]).row(row), routes);
      for (const auto [expert, weight] : routes) {
        const std::span output = output_of(expert, values_.at(node.inputs[0]).row(row));
        if (output.empty())
          refuse(FaultKind::Lowering, node, launch, fmt::format("expert {} never got a row that chose it", expert));
        for (int i = 0; i < sums.columns; ++i) sums.row(row)[i] += weight * output[i];
      }
    }
    routed_.clear();
    values_[stream] = std::move(sums);
    return node;
  }

  std::span<const float> output_of(int expert, std::span<const float> input) {
    const Routed& routed = routed_[expert];
    for (int row = 0; row < routed.inputs.rows; ++row) {
      if (std::ranges::equal(routed.inputs.row(row), input)) return routed.outputs.row(row);
    }
    return {};
  }

  void check_ops(const Launched& launch, std::span<const Node> nodes, Values& values) {
    for (const Origin& origin : launch.graph.origins) {
      const Node& node = nodes[origin.value];
      Operands inputs;
      for (const ValueId input : node.inputs) inputs.push_back(&values.at(input));
      if (node.as<SelectRows>() != nullptr) {
        values[origin.value] = *inputs[0];
        continue;
      }
      const Matrix& found = values[origin.value] = launch.value_of(origin, node.width);
      const Encoding& encoding = launch.graph.tensors[origin.results.front()].encoding;
      const OpError subject = output_of_node(node);
      if (const auto* attention = node.as<Attention>()) {
        if (attention->causal) {
          follow_cache(launch, origin.value, &inputs);
        } else {
          narrow_keys_and_values(launch, origin.value, inputs);
        }
        const Attended expected = attend(*attention, *inputs[0], window_.positions, histories_.at(origin.value), pool_);
        ledger_.enter(subject, launch.graph.name, {expected.output, found, encoding, expected.leaves_range});
      } else if (node.as<Linear>() != nullptr && node.as<Linear>()->activation_bits == 8) {
        check_narrow_linear(launch, node, *inputs[0], found);
      } else {
        const float inner_step = node.as<Gated>() != nullptr ? activation_step_of(launch.graph, origin, *inputs[1])
                                                             : sum_step_of(launch.graph, node);
        ledger_.enter(subject, launch.graph.name,
                      {evaluate(graph_, node, inputs, window_, pool_), found, encoding, {}, inner_step});
      }
    }
  }

  /// The activation is rounded to steps that go with the gate's range, and is then multiplied by `up`.
  static float activation_step_of(const StaticGraph& graph, const Origin& gated, const Matrix& up) {
    const auto product = std::ranges::find(graph.nodes, gated.results.front(), &StaticNode::output);
    double longest = 0;
    for (int row = 0; row < up.rows; ++row) longest = std::max<double>(longest, length_of(up.row(row)));
    return graph.tensors[product->inputs[0]].encoding.scale * longest / std::sqrt(up.columns);
  }

  float sum_step_of(const StaticGraph& graph, const Node& node) const {
    const auto* op = node.as<Linear>();
    if (op == nullptr) return 0;
    const auto conv = std::ranges::find(graph.nodes, op->weight, &StaticNode::weight);
    return conv == graph.nodes.end() ? 0
                                     : sum_step(graph.tensors[conv->inputs[0]].encoding, graph_.weights[op->weight]);
  }

  /// Its ranges are those on either side of its convolution, where a bias may be yet to come.
  void check_narrow_linear(const Launched& launch, const Node& node, const Matrix& x, Matrix found) {
    const Linear& op = *node.as<Linear>();
    const StaticGraph& graph = launch.graph;
    const auto conv = std::ranges::find(graph.nodes, op.weight, &StaticNode::weight);
    if (conv == graph.nodes.end()) refuse(FaultKind::Lowering, node, launch, "no convolution has its weight");
    const std::string& weight = graph_.weights[op.weight].name;
    const Encoding& before = graph.tensors[conv->inputs[0]].encoding;
    Matrix narrowed = x;
    for (float& value : narrowed.values) value = before.snap(value / before.scale) * before.scale;
    ledger_.enter({.layer = node.layer, .op = "the input of " + node.name, .narrow_weight = weight}, graph.name,
                  {x, narrowed, before});

    Matrix expected = evaluate(graph_, node, {&narrowed}, window_, pool_);
    for (size_t i = 0; op.bias != kNoWeight && conv->bias.empty() && i < found.values.size(); ++i) {
      const float bias = graph_.weights[op.bias].vector()[i % found.columns];
      expected.values[i] -= bias;
      found.values[i] -= bias;
    }
    ledger_.enter({.layer = node.layer, .op = node.name, .narrow_weight = weight}, graph.name,
                  {expected, found, graph.tensors[conv->output].encoding});
  }

  /// A tower has no cache, but its keys and values have 8 bits too.
  void narrow_keys_and_values(const Launched& launch, ValueId id, const Operands& inputs) {
    const Node& node = graph_.nodes[id];
    const int width = node.as<Attention>()->head_dim;
    for (const KvSide side : {KvSide::Keys, KvSide::Values}) {
      const bool keys = side == KvSide::Keys;
      std::vector<HeadHistory>& heads = keys ? histories_.at(id).keys : histories_.at(id).values;
      for (int head = 0; head < std::ssize(heads); ++head) {
        const Encoding encoding = names_.cached(id, side, head).encoding;
        const Matrix given = part_of(*inputs[keys ? 1 : 2], 0, launch.rows, head * width, width);
        std::vector<std::byte> stored(given.values.size());
        encoding.encode(given.values, stored.data());
        heads[head].write(0, encoding, stored);
        ledger_.enter(head_of_node(node, side, head), launch.graph.name, {given, heads[head].values(), encoding});
      }
    }
  }

  /// Compares the cache that the launch read with the history, and adds the new rows to that. With `inputs`, they are
  /// compared with what the node was given.
  void follow_cache(const Launched& launch, ValueId id, const Operands* inputs) {
    const Node& node = graph_.nodes[id];
    const int width = node.as<Attention>()->head_dim;
    for (const KvSide side : {KvSide::Keys, KvSide::Values}) {
      const bool keys = side == KvSide::Keys;
      std::vector<HeadHistory>& heads = keys ? histories_.at(id).keys : histories_.at(id).values;
      for (int head = 0; head < std::ssize(heads); ++head) {
        const StaticTensor& cached = *launch.by_name.at(names_.cached(id, side, head).name);
        const StaticTensor& fresh = *launch.by_name.at(names_.fresh(id, side, head).name);
        if (const auto difference = heads[head].difference(past_, cached.encoding, launch.bytes_of(cached)))
          refuse(FaultKind::KvCache, node, launch, fmt::format("the cache {} {}", cached.name, *difference));
        heads[head].write(past_, fresh.encoding, launch.bytes_of(fresh).first(launch.rows * width));
        if (inputs == nullptr) continue;
        const Matrix given = part_of(*(*inputs)[keys ? 1 : 2], 0, launch.rows, head * width, width);
        ledger_.enter(head_of_node(node, side, head), launch.graph.name,
                      {given, launch.values_of(fresh), fresh.encoding});
      }
    }
  }

  const Graph& graph_;
  const Lowered& lowered_;
  GraphInterface names_;
  OpLedger& ledger_;
  ThreadPool& pool_;
  std::map<std::string, std::pair<ValueId, int>, std::less<>> experts_;  // by graph: the node, and which of its experts
  std::map<ValueId, CacheHistory> histories_;

  // Of the chunk.
  bool checks_ = false;
  int past_ = 0;
  int logit_rows_left_ = 0;
  Window window_;
  Values values_;                 // of the last launch, and of the host behind it
  std::map<int, Routed> routed_;  // by expert, since the last launch of a layer
};

}  // namespace

std::shared_ptr<Device> make_checked_emulator(const Graph& graph, const Lowered& lowered, OpLedger& ledger,
                                              ThreadPool& pool) {
  return std::make_shared<CheckedEmulator>(graph, lowered, ledger, pool);
}

}  // namespace hexlm
