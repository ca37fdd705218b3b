#include "verify/simulation.hpp"

#include <set>

#include "verify/tape.hpp"

namespace hexlm {
namespace {

std::vector<Bytes> tapes_of(std::span<const ShardCheck> checks) {
  std::vector<Bytes> tapes;
  for (const ShardCheck& check : checks) tapes.push_back(check.tape);
  return tapes;
}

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

std::set<std::string> graphs_of_whole_context(const Program& program) {
  std::set<std::string> names;
  for (const Schedule& schedule : program.schedules) {
    for (const Step& step : schedule.steps) {
      const auto* launch = std::get_if<Launch>(&step);
      if (launch != nullptr && schedule.length() == program.context) names.insert(launch->graph);
    }
  }
  return names;
}

}  // namespace

ShardCheck Simulation::check_next(std::span<const ShardCheck> earlier, Device& device, Reporter& reporter) const {
  ShardCheck check;
  const auto execute = [&](std::string_view name, const Ports& ports, Reporter& inner) {
    device.execute(name, ports, inner);
    keep_worst(check.errors, compare_layers(find_graph(lowered.graphs, name), graph.weights, ports, pool));
  };
  check.tape = record_tape(graph, lowered.program, tapes_of(earlier), script, execute, reporter);

  const std::set<std::string> longest = graphs_of_whole_context(lowered.program);
  for (const StaticGraph& own : graphs_in(lowered.graphs, static_cast<int>(earlier.size()))) {
    if (!longest.contains(own.name) && std::ranges::count(check.errors, own.name, &LayerError::graph) > 0) continue;
    execute(own.name, SampledLaunch(own, samples).ports(), reporter);
  }
  return check;
}

Recording Simulation::answers(std::span<const ShardCheck> all, Reporter& reporter) const {
  return Recording::make(*make_taped_model(graph, lowered.program, tapes_of(all)), script, reporter);
}

}  // namespace hexlm
