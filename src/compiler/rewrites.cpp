// The passes over a static graph. None changes what it computes by more than its rounding.
#include "compiler/interface.hpp"
#include "compiler/lower.hpp"
#include "compiler/writer.hpp"

namespace hexlm {
namespace {

/// Each node of that op gets the first operand that `replace(writer, operand, name)` writes before it.
void replace_operands(StaticGraph& lowered, HtpOp op, const auto& replace) {
  StaticWriter out(lowered);
  for (StaticNode& node : std::exchange(lowered.nodes, {})) {
    out.resume(node);
    if (node.op == op) node.inputs[0] = replace(out, node.inputs[0], lowered.origins[node.origin].name);
    lowered.nodes.push_back(std::move(node));
  }
}

/// From -4.6 down, the HTP's Gelu gives about x / 4096 in the place of 0.
void floor_gelu(StaticGraph& lowered) {
  constexpr float kFloor = -4.25;
  replace_operands(lowered, HtpOp::Gelu, [](StaticWriter& out, TensorId x, const std::string& name) {
    const Range range = out[x].encoding.range();
    return range.low >= kFloor
               ? x
               : out.emit(name + ":floored", {HtpOp::Convert, {x}}, Encoding::covering({kFloor, range.high}));
  });
}

void pad_inputs(StaticGraph& lowered) {
  replace_operands(lowered, HtpOp::Conv, [](StaticWriter& out, TensorId x, const std::string& name) {
    const int missing = round_up(out[x].columns, kConvInputMultiple) - out[x].columns;
    if (missing == 0) return x;
    return out.join_columns(name + ":padded",
                            {x, out.constant(name + ":padding", out[x].rows, missing, {0}, out[x].encoding)});
  });
}

/// In a graph of one row, v69 and v85 give a padded output that differs, although the product behind it is right.
TensorId without_padding(const StaticGraph& lowered, TensorId x) {
  const auto writer = std::ranges::find(lowered.nodes, x, &StaticNode::output);
  const bool is_padded = writer != lowered.nodes.end() && writer->op == HtpOp::JoinColumns &&
                         lowered.tensors[writer->inputs.back()].role == Role::Constant;
  return is_padded ? writer->inputs.front() : x;
}

/// What a sum adds to the stream. Of a branch that ends in a norm it is the norm's input, since a few huge gains would
/// let the other channels hide.
TensorId branch_of(const StaticGraph& lowered, const Graph& graph, const StaticNode& sum) {
  const Node& node = graph.nodes[lowered.origins[sum.origin].value];
  if (!adds_normed_branch(graph.nodes, node)) return sum.inputs[1];
  return std::ranges::find(lowered.origins, graph.nodes[node.inputs[1]].inputs[0], &Origin::value)->results.front();
}

/// Makes outputs of the tensors that the layer check compares, and starts anew from:
///
/// - The residual stream, and what is added to it: in the stream's coarse steps, a fault in that could hide. A graph
///   without states has too many rows for the latter.
/// - The inner tensor of each MLP. Its range is set by a few huge values, while an attention sink's row, mostly the
///   first, is nearly zero there. The HTP rounds some of that row's few steps the other way, which is harmless, but
///   behind the down projection it would look like a fault. The output costs next to nothing in graphs of few rows,
///   where the probes begin. The others get it only where verification asks for it.
void expose(StaticGraph& lowered, const Graph& graph, const Plan& plan, bool is_for_decode) {
  StaticWriter out(lowered);
  for (const StaticNode& node : lowered.nodes) {
    const auto& [name, id, results] = lowered.origins[node.origin];
    if (graph.nodes[id].of_adapters) continue;  // what they add is checked with the branch that they lie in
    if (node.op == HtpOp::Add && node.output == results.front() && graph.nodes[id].is<Add>()) {
      if (graph.has_states()) out.expose(branch_of(lowered, graph, node), added_name(id));
      out.expose(node.output, value_name(graph, id));
    } else if (node.op == HtpOp::Conv && (plan.exposed_inputs.contains(node.weight) ||
                                          (is_for_decode && graph.nodes[graph.nodes[id].inputs[0]].is<Gated>()))) {
      out.expose(without_padding(lowered, node.inputs[0]), inner_name(node.layer, id));
    }
  }
}

void take_as_int8(StaticGraph& lowered, const Plan& plan) {
  for (StaticNode& node : lowered.nodes) node.as_int8 = plan.as_int8.contains(node.weight);
}

}  // namespace

void rewrite(StaticGraph& lowered, const Graph& graph, const Plan& plan, bool is_for_decode, LoweringPass last) {
  if (last >= LoweringPass::FloorGelu) floor_gelu(lowered);
  if (last >= LoweringPass::PadInputs) pad_inputs(lowered);
  if (last >= LoweringPass::Expose) expose(lowered, graph, plan, is_for_decode);
  if (last >= LoweringPass::Int8) take_as_int8(lowered, plan);
}

}  // namespace hexlm
