#include "verify/gates/simulation.hpp"

#include "engine/probe/probe.hpp"

namespace hexlm {
namespace {

void keep_worst(std::vector<LayerError>& worst, const std::vector<LayerError>& errors) {
  for (const LayerError& fresh : errors) {
    const auto known = std::ranges::find_if(
        worst, [&](const LayerError& other) { return other.graph == fresh.graph && other.layer == fresh.layer; });
    if (known == worst.end()) {
      worst.push_back(fresh);
    } else if (fresh.error > known->error) {
      *known = fresh;
    }
  }
}

}  // namespace

std::set<std::string> longest_graphs(const Layout& layout, const Program& program) {
  std::set<std::string> names;
  for (const Schedule& schedule : program.schedules) {
    if (schedule.length() < program.context || schedule.rows == layout.draft) continue;
    for (const Step& step : schedule.steps) {
      if (const auto* launch = std::get_if<Launch>(&step)) names.insert(launch->graph);
    }
  }
  return names;
}

Bytes Simulation::check_next(const std::vector<Bytes>& traces, Device& device, std::vector<LayerError>& errors) const {
  const auto execute = [&](std::string_view name, const Ports& ports, Reporter& reporter) {
    device.execute(name, ports, reporter);
    const StaticGraph& executed = find_graph(lowered.graphs, name);
    const std::vector<LayerError> found = compare_outputs(executed, graph.weights, ports, isolator.pool);
    keep_worst(errors, found);
    const auto first = std::ranges::find_if(found, [](const LayerError& one) { return one.error > kMostLayerError; });
    if (first != found.end()) throw CulpritFound(isolator.explain_difference(executed, *first, ports));
  };
  Bytes trace = record_trace(graph, lowered.program, traces, script, execute, isolator.reporter);
  for (const StaticGraph& own : graphs_in(lowered.graphs, static_cast<int>(traces.size()))) {
    const bool was_reached = std::ranges::count(errors, own.name, &LayerError::graph) > 0;
    if (is_quick || (was_reached && !sampled.contains(own.name))) continue;
    const LaunchMemory memory(own);
    fill_from_samples(own, samples, memory.ports());
    execute(own.name, memory.ports(), isolator.reporter);
  }
  return trace;
}

Probes Simulation::answers(const std::vector<Bytes>& traces) const {
  return record_probes(graph, lowered.program, replay_traces(lowered.program, traces), script, isolator.reporter);
}

}  // namespace hexlm
