#include "compiler/lower_ops.hpp"

#include <cmath>

#include "base/functional.hpp"
#include "graph/graph.hpp"

namespace hexlm {
namespace {

/// A bias in the only unit that the HTP reads it in. Empty if it does not fit 32 bits.
std::vector<int32_t> integer_bias(const Weight& weight, std::span<const float> bias, float input_scale) {
  const std::vector<float> scales = weight.channel_scales();
  std::vector<int32_t> integers;
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    const double units = std::round(bias[channel] / (double{input_scale} * scales[channel]));
    if (!(std::abs(units) <= INT32_MAX)) return {};
    integers.push_back(static_cast<int32_t>(units));
  }
  return integers;
}

class OpLowering {
 public:
  /// `nodes` are the graph's own, or an expert's.
  OpLowering(const Graph& graph, std::span<const Node> nodes, const GraphInterface& interface, StaticGraph& target,
             ValueId first)
      : graph_(graph), nodes_(nodes), interface_(interface), out_(target), attention_(interface, out_), id_(first) {}

  /// The value before the first node.
  void start_from(const ProgramBuffer& input) { values_[id_ - 1] = {out_.input(input)}; }

  void run_up_to(ValueId end) {
    for (; id_ < end; ++id_) {
      out_.begin(node(), id_);
      out_.end(values_[id_] = std::visit(*this, node().op));
    }
  }

  void expose(ValueId value, const ProgramBuffer& buffer) { out_.expose(whole(value), buffer.name); }

  Slices operator()(const SelectRows& /*op*/) { return {out_.input(interface_.wanted_rows(id_))}; }
  Slices operator()(const AnyOf<InputRows, LookUp> auto& /*op*/) { return {out_.input(interface_.value(id_))}; }
  Slices operator()(const Add& /*op*/) { return {finish({HtpOp::Add, {operand(0), operand(1)}})}; }

  /// Each 8-bit tensor is made an output, so that the layer check starts anew from it. Otherwise a few values that the
  /// simulator and the emulator round differently would grow, through the next ops, as large as a fault.
  Slices operator()(const Linear& op) {
    const Weight& weight = graph_.weights[op.weight];
    const bool narrow = op.activation_bits == 8;
    const TensorId x = narrow ? narrowed(node().inputs[0]) : in_integers(node().inputs[0]);
    StaticNode conv{.op = HtpOp::Conv, .inputs = {x}, .weight = op.weight};
    const auto product = [&](Range range, const std::string& label) {
      if (!narrow) return out_.emit(label, conv, activation_encoding(range), weight.rows);
      const TensorId bytes = out_.emit("", conv, Encoding::covering(range, 8), weight.rows);
      out_.expose(bytes, fmt::format("bytes_{}", id_));
      return out_.emit(label, {HtpOp::Convert, {bytes}}, activation_encoding(range));
    };
    if (op.bias == kNoWeight) return {product(node().range, node().name)};
    const std::span bias = graph_.weights[op.bias].vector();
    conv.bias = integer_bias(weight, bias, out_[x].encoding.scale);
    if (!conv.bias.empty()) return {product(node().range, node().name)};

    const auto [lowest, highest] = std::ranges::minmax(bias);
    const Range unbiased = {node().range.low - highest, node().range.high - lowest};
    return {finish({HtpOp::Add, {product(unbiased, name("product")), out_.vector(name("bias"), bias)}})};
  }

  Slices operator()(const RmsNorm& op) {
    const std::vector<float> ones(node().width / op.groups, 1);
    const std::span gain = op.gain == kNoWeight ? ones : graph_.weights[op.gain].vector();
    if (encoding().is_fp16 || value_encoding(nodes_, node().inputs[0]).is_fp16) return {normalize_in_fp16(op, gain)};
    return normalize({.op = HtpOp::RmsNorm, .inputs = {out_.vector(name("gain"), gain)}, .factor = op.epsilon},
                     op.groups);
  }

  Slices operator()(const Scale& op) {
    const TensorId x = operand(0);
    if (op.gain == kNoWeight) return {finish({HtpOp::Convert, {x}})};
    const std::span gain = graph_.weights[op.gain].vector();
    const bool is_fp16 = out_[x].encoding.is_fp16;
    const float peak = std::abs(std::ranges::max(gain, {}, [](float value) { return std::abs(value); }));
    const Encoding of_gain = is_fp16 ? kFp16Encoding : Encoding::symmetric(peak);
    if (is_fp16 == encoding().is_fp16) return {out_.scale_columns(node().name, x, gain, of_gain, encoding())};
    return {finish({HtpOp::Convert, {out_.scale_columns(name("product"), x, gain, of_gain, out_[x].encoding)}})};
  }

  Slices operator()(const Hadamard& op) {
    const auto [signs, is_new] = hadamards_.try_emplace(op.block);
    if (is_new) {
      const Matrix matrix = op.matrix();
      signs->second =
          out_.constant(name("signs"), op.block, op.block, matrix.values, Encoding::symmetric(matrix.values[0], 8));
    }
    Slices parts = split(node().inputs[0], op.block);
    for (size_t part = 0; part < parts.size(); ++part)
      parts[part] = out_.emit(name("block", part), {HtpOp::MatMul, {parts[part], signs->second}}, encoding());
    return parts;
  }

  Slices operator()(const LayerNorm& op) {
    const Slices constants = {out_.vector(name("gain"), graph_.weights[op.gain].vector()),
                              out_.vector(name("bias"), graph_.weights[op.bias].vector())};
    return normalize({.op = HtpOp::LayerNorm, .inputs = constants, .factor = op.epsilon}, op.groups);
  }

  /// x * cos + swapped(x) * sin, where the host has put the signs into sin.
  Slices operator()(const Rope& op) {
    const int pairs = graph_.ropes[op.spec].pairs();
    const TensorId cos = out_.input(interface_.cos(op));
    const TensorId sin = out_.input(interface_.sin(op));
    Slices parts = split(node().inputs[0], op.head_dim);
    for (size_t head = 0; head < parts.size(); ++head) {
      const TensorId x = parts[head];
      Slices pieces = {out_.slice(name("second", head), x, pairs, pairs), out_.slice(name("first", head), x, 0, pairs)};
      if (2 * pairs < op.head_dim)
        pieces.push_back(out_.slice(name("rest", head), x, 2 * pairs, op.head_dim - 2 * pairs));
      const TensorId swapped = out_.join_columns(name("swapped", head), pieces);
      // The calibrated range is that of a pair's length, so it holds both products too.
      const Slices products = {out_.emit(name("along", head), {HtpOp::Multiply, {x, cos}}, encoding()),
                               out_.emit(name("across", head), {HtpOp::Multiply, {swapped, sin}}, encoding())};
      parts[head] = out_.emit(name("head", head), {HtpOp::Add, products}, encoding());
    }
    return parts;
  }

  Slices operator()(const Attention& op) {
    const Slices queries = split(node().inputs[0], op.head_dim);
    if (node().state == kNoState) {
      const Slices keys = split(node().inputs[1], op.head_dim);
      return attention_.run_in_tiles(id_, node(), queries, keys, split(node().inputs[2], op.head_dim));
    }
    const Slices& all = extend_state();
    return {attention_.run(id_, node(), queries, {all.begin(), all.begin() + op.kv_heads},
                           {all.begin() + op.kv_heads, all.end()})};
  }

  /// The products and their sums get the widest range that the taps could give them, so none of them can clip.
  Slices operator()(const CausalConv& op) {
    const TensorId all = extend_state().front();
    const Matrix taps = transposed(graph_.weights[op.weight].to_matrix().with_columns(op.taps));
    TensorId sum = 0;
    float sum_peak = 0;
    for (int tap = 0; tap < op.taps; ++tap) {
      const Slices factors = {out_.pick(name("rows", tap), all, tap, interface_.shape().rows),
                              out_.vector(name("tap", tap), taps.row(tap))};
      const float peak = out_[all].encoding.range().peak() * out_[factors[1]].encoding.range().peak();
      const TensorId product = out_.emit(name("product", tap), {HtpOp::Multiply, factors}, Encoding::symmetric(peak));
      sum_peak += peak;
      const StaticNode add = {HtpOp::Add, {sum, product}};
      sum = tap == 0             ? product
            : tap + 1 == op.taps ? finish(add)
                                 : out_.emit(name("sum", tap), add, Encoding::symmetric(sum_peak));
    }
    return {sum};
  }

  Slices operator()(const Gated& op) {
    if (op.nonlinearity == Nonlinearity::Identity) return {finish({HtpOp::Multiply, {operand(0), operand(1)}})};
    constexpr float kDeepestDip = -0.3;  // SiLU and GELU stay above it
    const Encoding opened = op.nonlinearity == Nonlinearity::Sigmoid
                                ? kUnitEncoding
                                : Encoding::covering({kDeepestDip, out_[operand(0)].encoding.range().high});
    return {
        finish({HtpOp::Multiply, {out_.emit(name("activation"), activation(op.nonlinearity), opened), operand(1)}})};
  }

  Slices operator()(const Activate& op) { return {finish(activation(op.nonlinearity))}; }

  Slices operator()(const AnyOf<Embed, EmbedPatches, Experts, DeltaRule> auto& op) {
    throw Error("{} ({}) is the host's work, and cannot go into a static graph", node().name, op.kName);
  }

 private:
  const Node& node() const { return nodes_[id_]; }
  Encoding encoding() const { return value_encoding(nodes_, id_); }
  std::string name(std::string_view part) const { return fmt::format("{}:{}", node().name, part); }
  std::string name(std::string_view part, size_t head) const { return fmt::format("{}:{}{}", node().name, part, head); }

  TensorId finish(StaticNode last) { return out_.emit(node().name, std::move(last), encoding()); }
  TensorId operand(size_t index) { return whole(node().inputs[index]); }

  /// Each plane of the node's state, with the chunk's rows behind its earlier ones. The node that keeps the state takes
  /// those from its operands, and hands them to the host.
  const Slices& extend_state() {
    const auto [known, is_new] = states_.try_emplace(node().state);
    if (!is_new) return known->second;
    for (const StatePiece& piece : interface_.state_pieces(id_)) {
      if (graph_.writes_state(id_)) hand_over(operand(piece.operand), piece.fresh);
      for (int plane = 0; plane < piece.ring.planes(); ++plane) {
        const auto part = [&](std::string_view what) { return fmt::format("{}_{}_{}", what, piece.ring.name, plane); };
        const Slices rows = {
            out_.pick(part("earlier"), out_.input(piece.past), plane * piece.past.rows, piece.read_rows),
            out_.pick(part("own"), out_.input(piece.fresh), plane * piece.fresh.rows, piece.fresh.rows)};
        known->second.push_back(out_.join_rows(part("all"), rows));
      }
    }
    return known->second;
  }

  /// Makes an output of the chunk's rows, whose columns are dealt out to its planes.
  void hand_over(TensorId x, const ProgramBuffer& fresh) {
    std::vector<float> factors(fresh.planes());
    for (int plane = 0; plane < fresh.planes(); ++plane) factors[plane] = excess(fresh, plane);
    if (std::ranges::max(factors) > 1) {
      x = out_.scale_columns(fresh.name + "_large", x, factors, kExcessEncoding,
                             Encoding::symmetric(fresh.encoding.range().peak()));
    }
    x = out_.emit(fresh.name + "_narrow", {HtpOp::Convert, {x}}, fresh.encoding);
    Slices planes;
    for (int plane = 0; plane < fresh.planes(); ++plane)
      planes.push_back(out_.slice(fmt::format("{}_{}", fresh.name, plane), x, plane * fresh.columns, fresh.columns));
    out_.expose(out_.stack("", planes), fresh.name);
  }

  /// `norm` lacks its first input.
  Slices normalize(const StaticNode& norm, int groups) {
    Slices parts = split(node().inputs[0], node().width / groups);
    for (size_t group = 0; group < parts.size(); ++group) {
      StaticNode own = norm;
      own.inputs.insert(own.inputs.begin(), parts[group]);
      parts[group] = out_.emit(groups == 1 ? node().name : name("head", group), std::move(own), encoding());
    }
    return parts;
  }

  /// An input that is too large for fp16 is first made smaller, which a norm undoes.
  TensorId normalize_in_fp16(const RmsNorm& op, std::span<const float> gain) {
    TensorId x = operand(0);
    const float shrink = std::min(1.0F, kFp16Encoding.range().high / out_[x].encoding.range().peak());
    if (shrink < 1) {
      Encoding smaller = out_[x].encoding;
      smaller.scale *= shrink;
      x = out_.scale_columns(name("smaller"), x, {&shrink, 1}, Encoding::symmetric(shrink), smaller);
    }
    if (!out_[x].encoding.is_fp16) x = out_.emit(name("fp16"), {HtpOp::Convert, {x}}, kFp16Encoding);
    const TensorId gains = out_.constant(name("gain"), 1, node().width, {gain.begin(), gain.end()}, kFp16Encoding);
    const StaticNode norm = {.op = HtpOp::RmsNorm, .inputs = {x, gains}, .factor = op.epsilon * shrink * shrink};
    return finish(encoding().is_fp16 ? norm
                                     : StaticNode{HtpOp::Convert, {out_.emit(name("normed"), norm, kFp16Encoding)}});
  }

  /// Of the first operand: writes all but the last node, which it returns.
  StaticNode activation(Nonlinearity nonlinearity) {
    constexpr float kSaturated = 12;  // beyond it, a sigmoid is within a step of its limits
    const TensorId x = operand(0);
    TensorId argument = x;
    switch (nonlinearity) {
      case Nonlinearity::Gelu:
      case Nonlinearity::GeluTanh: return {HtpOp::Gelu, {x}};
      case Nonlinearity::Identity: return {HtpOp::Convert, {x}};
      case Nonlinearity::Sigmoid: return {HtpOp::Sigmoid, {x}};
      case Nonlinearity::Silu: break;
      case Nonlinearity::QuickGelu:
        const TensorId slope = out_.vector(name("slope"), std::vector(node().width, kQuickGeluSlope));
        argument = out_.emit(name("steeper"), {HtpOp::Multiply, {x, slope}}, Encoding::symmetric(kSaturated));
    }
    return {HtpOp::Multiply, {x, out_.emit(name("sigmoid"), {HtpOp::Sigmoid, {argument}}, kUnitEncoding)}};
  }

  /// One that an earlier graph or the host has computed becomes an input.
  Slices& slices_of(ValueId value) {
    if (!values_.contains(value)) values_[value] = {out_.input(interface_.value(value))};
    return values_[value];
  }

  TensorId whole(ValueId value) {
    Slices& parts = slices_of(value);
    parts = {out_.join_columns(nodes_[value].name, parts)};
    return parts[0];
  }

  /// Of 16 bits, once for all its readers.
  TensorId in_integers(ValueId value) {
    if (const TensorId x = whole(value); !out_[x].encoding.is_fp16) return x;
    if (!integers_.contains(value))
      integers_[value] =
          out_.emit(name("integers"), {HtpOp::Convert, {whole(value)}}, activation_encoding(nodes_[value].range));
    return integers_[value];
  }

  /// In 8 bits, once for all its readers. So few steps can spare no headroom.
  TensorId narrowed(ValueId value) {
    if (!narrowed_.contains(value)) {
      narrowed_[value] =
          out_.emit("", {HtpOp::Convert, {in_integers(value)}}, Encoding::covering(nodes_[value].range, 8));
      out_.expose(narrowed_[value], fmt::format("narrowed_{}", value));
    }
    return narrowed_[value];
  }

  Slices split(ValueId value, int width) {
    if (const Slices& known = slices_of(value); out_[known[0]].columns == width) return known;
    const TensorId all = whole(value);
    Slices parts;
    for (int first = 0; first < out_[all].columns; first += width) {
      parts.push_back(out_.slice(fmt::format("{}:part{}", nodes_[value].name, parts.size()), all, first, width));
    }
    return parts;
  }

  const Graph& graph_;
  std::span<const Node> nodes_;
  const GraphInterface& interface_;
  StaticWriter out_;
  AttentionLowering attention_;
  std::map<ValueId, Slices> values_;
  std::map<StateId, Slices> states_;
  std::map<ValueId, TensorId> integers_;
  std::map<ValueId, TensorId> narrowed_;
  std::map<int, TensorId> hadamards_;  // by block
  ValueId id_;
};

}  // namespace

void lower_nodes(const Graph& graph, NodeSpan nodes, const GraphInterface& interface, StaticGraph& target) {
  OpLowering lowering(graph, graph.nodes, interface, target, nodes.first);
  lowering.start_from(interface.value(nodes.first - 1));
  for (ValueId id = nodes.first; id < nodes.end; ++id) {
    lowering.run_up_to(id + 1);
    if (graph.nodes[id + 1].layer != graph.nodes[id].layer) lowering.expose(id, interface.value(id));
  }
  for (ValueId later = nodes.end; later < graph.size(); ++later) {
    const Node& reader = graph.nodes[later];
    const bool shares_state = reader.state != kNoState && !graph.writes_state(later);
    for (const ValueId id : std::span(reader.inputs).first(shares_state ? 1 : reader.inputs.size())) {
      if (id >= nodes.first && id < nodes.end) lowering.expose(id, interface.value(id));
    }
  }
}

void lower_head(const Graph& graph, const GraphInterface& interface, StaticGraph& target) {
  OpLowering lowering(graph, graph.nodes, interface, target, graph.layer(graph.layers()).first);
  lowering.run_up_to(graph.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) lowering.expose(graph.outputs[i].value, interface.output(i));
}

void lower_expert(const Graph& graph, ValueId experts, int expert, const GraphInterface& interface,
                  StaticGraph& target) {
  const std::vector<Node> nodes = expand_expert(graph, graph.nodes[experts], expert);
  OpLowering lowering(graph, nodes, interface, target, 1);
  lowering.start_from(interface.expert_input(experts));
  lowering.run_up_to(1 + Experts::kInnerNodes);
  lowering.expose(Experts::kInnerNodes, interface.expert_output(experts));
}

ValueId stream_before_experts(const Graph& graph, ValueId experts) {
  return std::ranges::min(graph.nodes[experts + 1].inputs);
}

}  // namespace hexlm
