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

bool was_reached(std::string_view graph, const std::vector<LayerError>& errors) {
  return std::ranges::count(errors, graph, &LayerError::graph) > 0;
}

std::vector<LayerError> check_launch(const Simulation& simulation, std::string_view name, const Ports& ports,
                                     Device& device, Reporter& reporter) {
  ThreadPool alone(1);  // the other cores have other binaries, and the simulator takes far longer
  device.execute(name, ports, reporter);
  const StaticGraph& executed = find_graph(simulation.lowered.graphs, name);
  std::vector<LayerError> found = compare_outputs(executed, simulation.graph.weights, ports, alone);
  const auto first = std::ranges::find_if(found, [](const LayerError& one) { return one.error > kMostLayerError; });
  if (first == found.end()) return found;
  const Isolator isolator{simulation.target, simulation.weights, alone, reporter};
  throw CulpritFound(isolator.explain_difference(executed, *first, ports));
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

std::vector<LayerError> Simulation::check_script(int binary, Device& device, std::span<Trace> traces,
                                                 Reporter& reporter) const {
  std::vector<LayerError> errors;
  Progress progress(reporter, "simulating the probes", std::ssize(graphs_in(lowered.graphs, binary)));
  WithoutProgress quiet(reporter);
  const auto execute = [&](std::string_view name, const Ports& ports, Reporter& inner) {
    const bool is_new = !was_reached(name, errors);
    keep_worst(errors, check_launch(*this, name, ports, device, inner));
    progress.advance(is_new ? 1 : 0);
  };
  record_trace(graph, lowered.program, traces.first(binary + 1), {.logits = {script}}, execute, quiet);
  return errors;
}

void Simulation::check_samples(int binary, Device& device, const Samples& samples, std::vector<LayerError>& errors,
                               Reporter& reporter) const {
  for (const StaticGraph& own : graphs_in(lowered.graphs, binary)) {
    if (is_quick || (was_reached(own.name, errors) && !sampled.contains(own.name))) continue;
    const LaunchMemory memory(own);
    fill_from_samples(own, samples, memory.ports());
    keep_worst(errors, check_launch(*this, own.name, memory.ports(), device, reporter));
  }
}

Probes Simulation::answers(std::span<const Trace> traces, Reporter& reporter) const {
  return record_probes(graph, lowered.program, replay_traces(lowered.program, traces), script, reporter);
}

}  // namespace hexlm
