#include "compiler/lower.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "compiler/interface.hpp"
#include "graph/print.hpp"

namespace hexlm {
namespace {

std::string format_encoding(const Encoding& encoding) {
  if (encoding.is_fp16) return "f16";
  return fmt::format("u{}(scale {:.4g}, zero {})", encoding.bits, encoding.scale, encoding.zero);
}

std::string format_type(const StaticTensor& tensor) {
  return fmt::format("[{}{}, {}] {}", tensor.planes > 1 ? fmt::format("{}, ", tensor.planes) : "",
                     tensor.rows / tensor.planes, tensor.columns, format_encoding(tensor.encoding));
}

std::string format_static_graph(const StaticGraph& graph, const std::vector<Weight>& weights) {
  std::string text = fmt::format("graph {}, in context{}.bin\n", graph.name, graph.binary);
  std::vector<bool> is_shown(graph.tensors.size());
  for (const StaticNode& node : graph.nodes) {
    std::vector<std::string> operands;
    for (const TensorId id : node.inputs) {
      const StaticTensor& input = graph.tensors[id];
      if (!is_shown[id])
        text += fmt::format("  %{} = {} : {}  # {}\n", id, name_of(input.role), format_type(input), input.name);
      is_shown[id] = true;
      operands.push_back(fmt::format("%{}", id));
    }
    if (node.op == HtpOp::Conv) {
      const Weight& weight = weights[node.weight];
      operands.push_back(fmt::format("{}[{}, {}]{}{}", name_of(weight.format), weight.rows, weight.columns,
                                     node.as_int8 ? " as int8" : "", node.bias.empty() ? "" : ", bias"));
    }
    if (node.op == HtpOp::Slice || node.op == HtpOp::Pick) operands.push_back(fmt::format("from {}", node.first));
    if (node.factor != 0) operands.push_back(fmt::format("{:.4g}", node.factor));
    const StaticTensor& out = graph.tensors[node.output];
    is_shown[node.output] = true;
    text += fmt::format(
        "  %{} = {}({}) : {}  # {}\n", node.output, name_of(node.op), format_list(operands), format_type(out),
        out.role == Role::Output ? fmt::format("{}, the output {}", graph.origins[node.origin].name, out.name)
                                 : out.name);
  }
  return text;
}

std::string format_steps(const Schedule& schedule) {
  std::vector<std::string> steps;
  for (const Step& step : schedule.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    std::string name(std::visit([](const auto& known) { return known.kName; }, step));
    if (launch != nullptr) name += " " + launch->graph;
    if (steps.empty() || steps.back() != name) steps.push_back(name);
  }
  return format_list(steps);
}

}  // namespace

std::string format_with_encodings(const Graph& graph) {
  if (!graph.calibrated()) return format_graph(graph);
  const GraphInterface interface(graph, {1, 0});
  return format_graph(graph, [&](ValueId id) {
    std::string text = " as " + format_encoding(interface.value(id).encoding);
    if (!graph.nodes[id].is<Attention>()) return text;
    for (const StatePiece& piece : interface.state_pieces(id)) {
      text += piece.operand == 1 ? ", keys as u8 by" : ", values by";
      for (const float scale : piece.ring.plane_scales) text += fmt::format(" {:.4g}", scale);
    }
    return text;
  });
}

std::string format_lowered(const Lowered& lowered, const std::vector<Weight>& weights) {
  std::string text;
  for (const Schedule& schedule : lowered.program.schedules)
    text += fmt::format("rows {} behind {}: {}\n", schedule.rows, schedule.past, format_steps(schedule));
  for (const Schedule& head : lowered.program.heads)
    text += fmt::format("head {}: {}\n", head.rows, format_steps(head));
  for (const StaticGraph& graph : lowered.graphs) text += "\n" + format_static_graph(graph, weights);
  return text;
}

}  // namespace hexlm
