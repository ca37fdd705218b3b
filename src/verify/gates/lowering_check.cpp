#include "verify/gates/lowering_check.hpp"

#include "base/functional.hpp"
#include "compiler/interface.hpp"
#include "compiler/lower_ops.hpp"
#include "cpu/evaluate.hpp"
#include "cpu/recurrences.hpp"
#include "graph/graph.hpp"
#include "npu/emulator.hpp"
#include "verify/gates/history.hpp"

namespace hexlm {
namespace {

using Values = std::map<ValueId, Matrix>;

OpError output_of_node(const Node& node) {
  return {.layer = node.layer, .op = node.name, .range = {node.name}, .of_adapters = node.of_adapters};
}

OpError piece_of_node(const Graph& graph, const Node& node, const StatePiece& piece, int plane) {
  OpError subject = {.layer = node.layer, .is_cached = node.state != kNoState};
  subject.op = fmt::format("the {} of {}", std::array{"last rows", "keys", "values"}.at(piece.operand), node.name);
  subject.range = piece.operand == 0
                      ? RangeId{graph.nodes[node.inputs[0]].name}
                      : RangeId{node.name, piece.operand == 1 ? RangeId::Of::Keys : RangeId::Of::Values, plane};
  return subject;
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
      : graph_(graph),
        lowered_(lowered),
        names_(graph, {1, 0}),
        ledger_(ledger),
        pool_(pool),
        recurrences_(graph, pool) {
    for (const Step& step : lowered.program.schedules.front().steps) {
      const auto* mixture = std::get_if<MixExperts>(&step);
      for (int expert = 0; mixture != nullptr && expert < std::ssize(mixture->experts); ++expert)
        experts_[expert_graph_name(graph.nodes[mixture->node].layer, expert)] = {mixture->node, expert};
    }
  }

  void announce(const Chunk& chunk, int most_past) override {
    constexpr int kStartRows = 128;
    checks_ = chunk.past < kStartRows || chunk.past == most_past;
    output_rows_left_ = chunk.output_rows;
    // A sequence that goes back further than one chunk has its states from a mark, and these cannot follow.
    const bool goes_on = chunk.past == chunk_.past + chunk_.rows();
    follows_recurrences_ = chunk.past == 0 || (follows_recurrences_ && (goes_on || chunk.past == chunk_.past));
    if (goes_on) recurrences_.commit();
    chunk_ = chunk;
    values_.clear();
    routed_.clear();
  }

  void execute(std::string_view name, const Ports& ports, Reporter& reporter) override {
    Launched launch{find_graph(lowered_.graphs, name), ports, chunk_.rows()};
    emulate(launch, reporter);
    if (const auto expert = experts_.find(name); expert != experts_.end()) {
      if (checks_) check_expert(launch, expert->second.first, expert->second.second);
    } else if (checks_) {
      check_layers(launch);
    } else {
      for (const Origin& origin : launch.graph.origins) {
        if (graph_.writes_state(origin.value)) follow_state(launch, origin.value, nullptr);
      }
    }
    if (!experts_.contains(name)) follow_recurrence(launch);
  }

 private:
  struct Plane {
    std::string name;
    int rows;
    Encoding encoding;
    std::span<const std::byte> bytes;
  };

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
    const ValueId first = launch.graph.origins.front().value;
    const StaticTensor& input = launch.graph.tensors.front();
    if (graph_.nodes[first].layer == graph_.layers()) {
      launch.rows = std::min(output_rows_left_, input.rows);
      check_ops(launch, graph_.nodes, values_);
      output_rows_left_ -= launch.rows;
      return;
    }
    values_[first - 1] = check_stream(launch, first - 1, graph_.nodes[first], input);
    for (ValueId id = 0; id < first - 1; ++id) {
      if (!values_.contains(id)) continue;
      if (const auto other = launch.by_name.find(value_name(graph_, id)); other != launch.by_name.end())
        values_[id] = check_stream(launch, id, graph_.nodes[first], *other->second);
    }
    check_ops(launch, graph_.nodes, values_);
    const std::span later = std::span(graph_.nodes).subspan(launch.graph.origins.back().value + 1);
    std::erase_if(values_, [&](const auto& entry) { return !any_reads(later, entry.first); });
  }

  /// Compares a stream that the launch reads with what an earlier one, or the host, has made of it.
  Matrix check_stream(const Launched& launch, ValueId stream, const Node& reader, const StaticTensor& input) {
    const bool is_recurrent = graph_.nodes[stream].is<DeltaRule>();
    if (is_recurrent && !follows_recurrences_) return launch.values_of(input);
    const Node* writer = !values_.contains(stream) ? &do_hosts_part(launch, stream)
                         : is_recurrent            ? &graph_.nodes[stream]
                                                   : nullptr;
    Matrix expected = values_.at(stream).with_columns(input.columns);
    if (reader.is<SelectRows>())
      expected = expected.block(expected.rows - output_rows_left_, launch.rows, 0, input.columns);
    Matrix found = launch.values_of(input);
    ledger_.enter(writer != nullptr ? output_of_node(*writer) : OpError{reader.layer, "the stream into " + reader.name},
                  launch.graph.name, {expected, found, input.encoding});
    return found;
  }

  /// If the host runs a node behind this launch, computes that too, from the launch's outputs and on states of its own.
  void follow_recurrence(const Launched& launch) {
    const ValueId id = launch.graph.origins.back().value + 1;
    if (id == graph_.size() || !graph_.nodes[id].is<DeltaRule>() || !follows_recurrences_) return;
    const std::vector operands = map_to_vector(graph_.nodes[id].inputs, [&](ValueId input) {
      return launch.values_of(*launch.by_name.at(value_name(graph_, input)));
    });
    values_[id] = recurrences_.run(id, operands, chunk_.past);
  }

  /// Computes a stream that no launch does, and returns the node that makes it.
  const Node& do_hosts_part(const Launched& launch, ValueId stream) {
    if (stream == 0) {
      values_[0] = evaluate(graph_, graph_.nodes[0], {}, chunk_, pool_);
      return graph_.nodes[0];
    }
    const Node& node = graph_.nodes[stream - 1];
    const auto* op = node.as<Experts>();
    if (op == nullptr || !values_.contains(node.inputs[1]))
      refuse(FaultKind::Lowering, graph_.nodes[stream + 1], launch, "it is launched before the layer that it follows");
    Matrix sums = values_.at(stream_before_experts(graph_, stream - 1));
    std::vector<Route> routes(op->chosen);
    for (int row = 0; row < sums.rows; ++row) {
      op->route(values_.at(node.inputs[1]).row(row), routes);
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
      const StaticTensor& result = launch.graph.tensors[origin.results.front()];
      if (node.is<SelectRows>()) {
        values[origin.value] = check_stream(launch, node.inputs[0], node, result);
        continue;
      }
      Operands inputs;
      for (const ValueId input : node.inputs) inputs.push_back(&values.at(input));
      values[origin.value] =
          result.role == Role::Input ? launch.values_of(result) : launch.value_of(origin, node.width);
      check_op(launch, origin, node, inputs, values[origin.value]);
    }
  }

  void check_op(const Launched& launch, const Origin& origin, const Node& node, const Operands& inputs,
                const Matrix& found) {
    const Encoding& encoding = launch.graph.tensors[origin.results.front()].encoding;
    const auto compare = [&](const Matrix& expected, float inner_step, std::span<const char> is_clipped_within = {}) {
      ledger_.enter(output_of_node(node), launch.graph.name,
                    {expected, found, encoding, is_clipped_within, inner_step});
    };
    const auto by_definition = [&] { return evaluate(graph_, node, inputs, chunk_, pool_); };
    std::visit(
        Overloaded{
            [&](const Attention& op) {
              if (node.state == kNoState || graph_.writes_state(origin.value))
                follow_state(launch, origin.value, &inputs);
              const Attended expected = attend(op, *inputs[0], chunk_.positions, histories_.at(node.state), pool_);
              compare(expected.output, 0, expected.leaves_range);
            },
            [&](const Linear& op) {
              if (op.activation_bits == 8) return check_narrow_linear(launch, node, *inputs[0], found);
              compare(by_definition(), sum_step_of(launch.graph, op));
            },
            [&](const CausalConv& /*op*/) {
              follow_state(launch, origin.value, &inputs);
              const Matrix x =
                  histories_.at(node.state).front().values(graph_.states[node.state].first_needed(chunk_.past));
              const auto last_sum = std::ranges::find(launch.graph.nodes, origin.results.front(), &StaticNode::output);
              compare(evaluate(graph_, node, {&x}, chunk_, pool_).block(x.rows - found.rows, found.rows, 0, x.columns),
                      std::max(launch.graph.tensors[last_sum->inputs[0]].encoding.scale,
                               launch.graph.tensors[last_sum->inputs[1]].encoding.scale));
            },
            [&](const Gated& /*op*/) {
              compare(by_definition(), activation_step_of(launch.graph, origin, *inputs[1]));
            },
            [&](const AnyOf<InputRows, LookUp, RmsNorm, LayerNorm, Rope, Add, Activate, Hadamard, Scale> auto& /*op*/) {
              compare(by_definition(), 0);
            },
            [&](const AnyOf<Embed, EmbedPatches, Experts, DeltaRule, SelectRows> auto& /*op*/) {
              refuse(FaultKind::Lowering, node, launch, "it is the host's work");
            },
        },
        node.op);
  }

  /// The activation is rounded to steps that go with the gate's range, and is then multiplied by `up`.
  static float activation_step_of(const StaticGraph& graph, const Origin& gated, const Matrix& up) {
    const auto product = std::ranges::find(graph.nodes, gated.results.front(), &StaticNode::output);
    double longest = 0;
    for (int row = 0; row < up.rows; ++row) longest = std::max<double>(longest, length_of(up.row(row)));
    return graph.tensors[product->inputs[0]].encoding.scale * longest / std::sqrt(up.columns);
  }

  float sum_step_of(const StaticGraph& graph, const Linear& op) const {
    const auto conv = std::ranges::find(graph.nodes, op.weight, &StaticNode::weight);
    return conv == graph.nodes.end() ? 0 : sum_step(graph.tensors[conv->inputs[0]].encoding, graph_.weights[op.weight]);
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

    Matrix expected = evaluate(graph_, node, {&narrowed}, chunk_, pool_);
    for (size_t i = 0; op.bias != kNoWeight && conv->bias.empty() && i < found.values.size(); ++i) {
      const float bias = graph_.weights[op.bias].vector()[i % found.columns];
      expected.values[i] -= bias;
      found.values[i] -= bias;
    }
    ledger_.enter({.layer = node.layer, .op = node.name, .narrow_weight = weight}, graph.name,
                  {expected, found, graph.tensors[conv->output].encoding});
  }

  /// Compares the state that the launch read with the history, and adds the new rows to that. With `inputs`, they are
  /// compared with what the node was given. Attention without a state has the history of one chunk, in 8 bits too.
  void follow_state(const Launched& launch, ValueId id, const Operands* inputs) {
    const Node& node = graph_.nodes[id];
    StateHistory& history = histories_[node.state];
    if (node.state == kNoState) history.clear();
    size_t index = 0;
    for (const StatePiece& piece : names_.state_pieces(id)) {
      const int width = piece.ring.columns;
      for (int plane = 0; plane < piece.ring.planes(); ++plane) {
        if (index == history.size()) history.emplace_back(piece.ring);
        PieceHistory& own = history[index++];
        const Matrix given =
            inputs == nullptr ? Matrix() : (*inputs)[piece.operand]->block(0, launch.rows, plane * width, width);
        Encoding encoding = piece.ring.encoding_of(plane);
        if (node.state == kNoState) {
          std::vector<std::byte> stored(given.values.size());
          encoding.encode(given.values, stored.data());
          own.write(0, encoding, stored);
        } else {
          check_past(launch, node, plane_of(launch, piece.past.name, plane), own);
          const Plane fresh = plane_of(launch, piece.fresh.name, plane);
          own.write(chunk_.past, encoding = fresh.encoding, fresh.bytes.first(launch.rows * piece.fresh.row_bytes()));
        }
        if (inputs != nullptr)
          ledger_.enter(piece_of_node(graph_, node, piece, plane), launch.graph.name,
                        {given, own.values(chunk_.past), encoding});
      }
    }
  }

  /// Of a launch's input or output, in the scale that the graph's and the program's together give it.
  Plane plane_of(const Launched& launch, const std::string& name, int plane) const {
    const StaticTensor& tensor = *launch.by_name.at(name);
    const ProgramBuffer& buffer = *std::ranges::find(lowered_.program.buffers, name, &ProgramBuffer::name);
    Encoding encoding = tensor.encoding;
    encoding.scale /= excess(buffer, plane);
    return {buffer.plane_scales.empty() ? name : fmt::format("{}_{}", name, plane), tensor.rows / tensor.planes,
            encoding, plane_in(launch.bytes_of(tensor), plane, tensor.planes)};
  }

  void check_past(const Launched& launch, const Node& node, const Plane& past, const PieceHistory& history) const {
    const State& state = graph_.states[node.state];
    const RowSpan needed = {state.first_needed(chunk_.past), chunk_.past};
    const int place = state.kind == State::Kind::LastRows ? past.rows - needed.size() : needed.first;
    if (const auto difference = history.difference(needed, place, past.encoding, past.bytes))
      refuse(FaultKind::KvCache, node, launch, fmt::format("the cache {} {}", past.name, *difference));
  }

  const Graph& graph_;
  const Lowered& lowered_;
  GraphInterface names_;
  OpLedger& ledger_;
  ThreadPool& pool_;
  std::map<std::string, std::pair<ValueId, int>, std::less<>> experts_;  // by graph: the node, and which of its experts
  std::map<StateId, StateHistory> histories_;
  Recurrences recurrences_;
  bool follows_recurrences_ = false;

  // Of the chunk.
  bool checks_ = false;
  int output_rows_left_ = 0;
  Chunk chunk_;
  Values values_;                 // that later launches read
  std::map<int, Routed> routed_;  // by expert, since the last launch of a layer
};

}  // namespace

std::shared_ptr<Device> make_checked_emulator(const Graph& graph, const Lowered& lowered, OpLedger& ledger,
                                              ThreadPool& pool) {
  return std::make_shared<CheckedEmulator>(graph, lowered, ledger, pool);
}

}  // namespace hexlm
