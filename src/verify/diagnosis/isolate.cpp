#include "verify/diagnosis/isolate.hpp"

#include "base/strings.hpp"
#include "base/system.hpp"
#include "npu/qnn/library.hpp"
#include "verify/gates/samples.hpp"

namespace hexlm {
namespace {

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

Culprit Isolator::explain_failure(const StaticGraph& graph, const qnn::GraphFailure& failure) const {
  Culprit culprit{{.kind = FaultKind::Compiler, .graph = graph.name, .evidence = failure.reason}};
  Fault& fault = culprit.fault;
  std::string caveat;
  if (const std::optional<uint64_t> limit = memory_limit()) {
    fault.kind = FaultKind::Unexplained;
    caveat = fmt::format("\nThe cause may be too little memory: ulimit allows only {}", format_bytes(*limit));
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
      fault.kind = FaultKind::Unexplained;
      fault.evidence += "\nTried again on its own, the graph does not fail" + caveat;
      fault.remedy =
          "run the same command again, which goes on from this binary. If it fails once more, lower --compiler-memory "
          "or --shard-bytes, for smaller binaries; or add --no-weight-sharing.";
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
  fault.evidence =
      fmt::format("{} {} is enough: {}{}", failure.had_compiled ? "executing" : "compiling", part, fault.evidence,
                  known != nullptr ? fmt::format("\nThat means: {}", known->meaning) : "") +
      caveat;
  fault.remedy = known != nullptr && !known->remedy.empty() ? known->remedy : kOtherRelease;
  if (!caveat.empty()) fault.remedy = "raise the limit on memory. If that does not help: " + fault.remedy;
  return culprit;
}

}  // namespace hexlm
