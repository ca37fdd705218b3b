#include "engine/load/load.hpp"

#include "base/fault.hpp"
#include "engine/probe/trace.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/isolated.hpp"

namespace hexlm {

ProbeResult replay_by_shard(const Probes& probes, const Graph& graph, const Program& program, const BinaryLoader& load,
                            Reporter& reporter, const ProbeLimits& limits) {
  std::vector<Trace> traces(program.binaries);
  for (int binary = 0; binary < program.binaries; ++binary) {
    const Execute execute = std::bind_front(&Device::execute, load(binary));
    record_trace(graph, program, std::span(traces).first(binary + 1), probes, execute, reporter);
  }
  return replay_probes(probes, graph, program, replay_traces(program, traces), reporter, limits);
}

std::vector<const Soc*> builds_to_check(const Package& package, const LoadOptions& options) {
  if (options.backend == BackendChoice::Cpu) return {};
  if (!options.soc.empty() || (!npu_is_simulated() && !package.socs().empty())) return {&choose_soc(package, options)};
  std::vector<const Soc*> socs = package.socs();
  std::erase_if(socs, [&](const Soc* soc) { return !package.has_part(soc->name); });
  return socs;
}

ProbeResult verify_build(const Package& package, const LoadOptions& options, ThreadPool& pool, Reporter& reporter) {
  const bool emulates = options.backend == BackendChoice::Emulator;
  if (!emulates && !npu_is_simulated()) return probe_local_npu(package, options, reporter);
  const Soc& soc = choose_soc(package, options);
  const Graph graph = package.graph(emulates ? WeightsWanted::All : WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(soc, graph);
  const Probes probes = read_probes(package, soc, graph, build.program);
  try {
    if (emulates) {
      const auto emulator = std::make_shared<Emulator>(package.static_graphs(soc, graph), graph.weights, pool);
      return replay_probes(probes, graph, build.program, emulator, reporter, ProbeLimits::of(graph));
    }
    return replay_by_shard(probes, graph, build.program,
                           simulator_for(package, build, {qnn::locate(options.qnn_folder), soc}, reporter), reporter,
                           ProbeLimits::of(graph));
  } catch (const qnn::GraphFailure& failure) {
    throw FaultFound({.kind = FaultKind::Compiler,
                      .graph = failure.graph,
                      .evidence = failure.reason,
                      .remedy = "`hexlm compile` the package with this QNN, which finds the op and may work around it.",
                      .in_tower = package.component() == Component::Vision});
  }
}

}  // namespace hexlm
