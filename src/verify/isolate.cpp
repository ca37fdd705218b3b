#include "verify/isolate.hpp"

#include <cmath>

#include "npu/emulator.hpp"
#include "npu/qnn/known_lines.hpp"
#include "verify/samples.hpp"

namespace hexlm {
namespace {

constexpr const char* kOtherRelease =
    "try another QNN release with --qnn, or another --chunk or --attention. The CPU is not affected.";

void copy_known(const std::vector<Port>& from, const std::vector<Port>& to) {
  for (const Port& port : to) {
    const auto known = std::ranges::find(from, port.name, &Port::name);
    if (known != from.end()) std::ranges::copy(known->bytes, port.bytes.begin());
  }
}

/// Writes the inputs of `part` as they were in a launch of the whole graph.
void fill_inputs(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& whole, const Ports& part,
                 ThreadPool& pool) {
  copy_known(whole.inputs, part.inputs);
  emulate(graph, weights, whole.inputs, pool, [&](const StaticNode& node, Matrix& steps) {
    const StaticTensor& tensor = graph.tensors[node.output];
    if (tensor.role == Role::Output) steps = load_steps(tensor, whole.outputs);
    const auto port = std::ranges::find(part.inputs, tensor.name, &Port::name);
    if (port != part.inputs.end()) tensor.encoding.store(steps.values, 1, port->bytes.data());
  });
}

/// The typical size of the smallest row, in steps.
double fewest_steps(const Matrix& steps) {
  double fewest = INFINITY;
  for (int row = 0; row < steps.rows; ++row)
    fewest = std::min(fewest, length_of(steps.row(row)) / std::sqrt(steps.columns));
  return fewest;
}

/// Compiles and executes a part. What QNN fails on has no errors.
std::vector<LayerError> simulate_part(const Isolator& at, const StaticGraph& part, const Ports& ports) {
  try {
    qnn::IsolatedContext(at.target, {&part, 1}, at.weights, false, at.reporter).execute(part.name, ports, at.reporter);
  } catch (const qnn::GraphFailure&) {
    return {};
  }
  return compare_outputs(part, at.weights, ports, at.pool);
}

struct WrongOp {
  LayerError difference;
  double input_steps = 0;  // in its input's smallest row; infinite for 8 bits, which round alike on both sides
};

/// One run of the layer with every tensor as an output gives suspects, each of which is then run alone.
std::optional<WrongOp> first_wrong_op(const Isolator& at, const StaticGraph& graph, int layer, const Ports& ports,
                                      double least) {
  const auto first_of = [&](int wanted) {
    return static_cast<int>(std::ranges::lower_bound(graph.nodes, wanted, {}, &StaticNode::layer) -
                            graph.nodes.begin());
  };
  const StaticGraph part = cut_out(graph, first_of(layer), first_of(layer + 1), true);
  const LaunchMemory memory(part);
  fill_inputs(graph, at.weights, ports, memory.ports(), at.pool);
  const std::vector<LayerError> suspects = simulate_part(at, part, memory.ports());
  emulate_launch(part, at.weights, memory.ports(), at.pool, at.reporter);
  std::vector<WrongOp> wrong;
  double worst = 0;
  for (int index = 0; index < std::ssize(suspects); ++index) {
    if (suspects[index].error < least) continue;
    const StaticGraph alone = cut_out(part, index, index + 1);
    const LaunchMemory own(alone);
    copy_known(memory.ports().inputs, own.ports().inputs);
    copy_known(memory.ports().outputs, own.ports().inputs);
    const std::vector<LayerError> errors = simulate_part(at, alone, own.ports());
    if (errors.empty() || errors.front().error < least) continue;
    const StaticTensor& input = alone.tensors.front();
    const bool is_fine = input.role == Role::Input && input.encoding.bits == 16;
    wrong.push_back({errors.front(), is_fine ? fewest_steps(load_steps(input, own.ports().inputs)) : INFINITY});
    worst = std::max(worst, errors.front().error);
  }
  // Beside a large fault, an op that differs a little is noise.
  const double telling = std::min(worst / 2, 2 * kMostLayerError);
  const auto first = std::ranges::find_if(wrong, [&](const WrongOp& op) { return op.difference.error >= telling; });
  return first == wrong.end() ? std::nullopt : std::optional(*first);
}

/// The least number above `passing` and up to `failing` that fails, or the greatest if they are the other way round.
int edge_of_failure(int passing, int failing, const std::function<bool(int)>& fails) {
  while (std::abs(failing - passing) > 1) {
    const int middle = (passing + failing) / 2;
    (fails(middle) ? failing : passing) = middle;
  }
  return failing;
}

}  // namespace

StaticGraph cut_out(const StaticGraph& graph, int first, int end, bool exposes_all) {
  StaticGraph part{.name = graph.name, .vtcm_megabytes = graph.vtcm_megabytes, .origins = graph.origins};
  std::map<TensorId, TensorId> ids;
  const auto take = [&](TensorId& id, Role role) {
    const auto [known, is_new] = ids.try_emplace(id, part.tensors.size());
    if (is_new) part.tensors.push_back(graph.tensors[id]);
    StaticTensor& tensor = part.tensors[known->second];
    if (is_new && tensor.role != Role::Constant) tensor.role = role;
    if (!is_new && !exposes_all && graph.tensors[id].role == Role::Internal && tensor.role == Role::Output)
      tensor.role = Role::Internal;
    id = known->second;
  };
  for (StaticNode node : std::span(graph.nodes).subspan(first, end - first)) {
    for (TensorId& input : node.inputs) take(input, Role::Input);
    take(node.output, Role::Output);
    part.nodes.push_back(std::move(node));
  }
  for (Origin& origin : part.origins) {
    for (TensorId& result : origin.results) result = ids.contains(result) ? ids[result] : -1;
  }
  return part;
}

Fault Isolator::explain_difference(const StaticGraph& graph, const LayerError& difference, const Ports& ports) const {
  constexpr double kCoarseSteps = 4;  // the HTP's ops are off by a step or two inside
  Fault fault{FaultKind::Compiler,
              difference.layer,
              difference.tensor,
              graph.name,
              fmt::format("on the same inputs, the simulator is {:.1f}% away from the emulator at {} (limit {:.0f}%)",
                          100 * difference.error, difference.tensor, 100 * kMostLayerError),
              kOtherRelease};
  reporter.note(
      fmt::format("the simulator differs in layer {} of {}; looking for the op", difference.layer, graph.name));
  std::optional<WrongOp> op = first_wrong_op(*this, graph, difference.layer, ports, kMostLayerError / 2);
  for (int layer = graph.nodes.front().layer; !op && layer <= graph.nodes.back().layer; ++layer) {
    if (layer != difference.layer) op = first_wrong_op(*this, graph, layer, ports, 2 * kMostLayerError);
  }
  if (!op) {
    fault.evidence += ". No op differs on its own, so the fault comes from how the compiler joins them";
    return fault;
  }
  fault.layer = op->difference.layer;
  fault.op = op->difference.tensor;
  fault.evidence +=
      fmt::format(". This is the first op that differs on its own, by {:.1f}%", 100 * op->difference.error);
  if (fault.op.ends_with("(conv)"))
    fault.remedy = "if its weight has 4 bits, give it int8 with --recipe; or " + fault.remedy;
  if (op->input_steps < kCoarseSteps) {
    fault.kind = FaultKind::CoarseRange;
    fault.evidence += fmt::format(", and a row of its input has values of only {:.1f} steps", op->input_steps);
    fault.remedy = "compile the checkpoint again with --method gptq, which spreads outliers.";
  }
  return fault;
}

Isolator::Culprit Isolator::explain_failure(const StaticGraph& graph, const qnn::GraphFailure& failure) const {
  Culprit culprit{{.kind = FaultKind::Compiler, .graph = graph.name, .evidence = failure.reason}};
  Fault& fault = culprit.fault;
  if (failure.reason.find(ChildProcess::kKilled) != std::string::npos) {
    fault.remedy = "free some memory, or lower --compiler-memory.";
    return culprit;
  }
  reporter.note(fmt::format("QNN fails on the graph {}; looking for the smallest part that does", graph.name));
  const auto fails = [&](int first, int end) {
    const StaticGraph part = cut_out(graph, first, end);
    try {
      qnn::IsolatedContext context(target, {&part, 1}, weights, false, reporter);
      if (failure.had_compiled) context.execute(part.name, LaunchMemory(part).ports(), reporter);
      return false;
    } catch (const qnn::GraphFailure& again) {
      fault.evidence = again.reason;
      return true;
    }
  };
  const int size = static_cast<int>(graph.nodes.size());
  int first = 0;
  int end = size;
  while (end - first > 1) {
    const int middle = (first + end) / 2;
    if (fails(first, middle)) {
      end = middle;
    } else if (fails(middle, end)) {
      first = middle;
    } else if (end - first == size && !fails(first, end)) {
      fault.evidence += "\nOn its own the graph does not fail, only among the others of its binary";
      fault.remedy = "lower --compiler-memory or --shard-bytes, for smaller binaries; or add --no-weight-sharing.";
      return culprit;
    } else {
      end = edge_of_failure(middle, end, [&](int tried) { return fails(first, tried); });
      first = edge_of_failure(middle, first, [&](int tried) { return fails(tried, end); });
      break;
    }
  }
  culprit.part = cut_out(graph, first, end);
  fault.layer = graph.nodes[end - 1].layer;
  fault.op = graph.label(graph.nodes[end - 1]);
  const std::string part =
      end - first == 1 ? "this op alone"
                       : fmt::format("the {} ops from {} to this one", end - first, graph.label(graph.nodes[first]));
  const qnn::KnownLine* known = qnn::find_known_line(fault.evidence);
  fault.evidence = fmt::format("{} {} is enough: {}{}", failure.had_compiled ? "executing" : "compiling", part,
                               fault.evidence, known != nullptr ? fmt::format("\nThat means: {}", known->meaning) : "");
  fault.remedy = known != nullptr && !known->remedy.empty() ? known->remedy : kOtherRelease;
  return culprit;
}

}  // namespace hexlm
