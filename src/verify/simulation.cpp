#include "verify/simulation.hpp"

#include <set>

#include "npu/runner.hpp"

namespace hexlm {
namespace {

using Execute = std::function<void(std::string_view graph, const Ports& ports, Reporter& reporter)>;

class ScriptedDevice final : public Device {
 public:
  explicit ScriptedDevice(Execute action) : action_(std::move(action)) {}
  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    action_(graph, ports, reporter);
  }

 private:
  Execute action_;
};

/// The script's tokens are fixed, and experts lie with their routers. So nothing that later contexts compute comes back
/// to an earlier one, which is launched in the same order every time.
Recording play_behind(const Simulation& simulation, std::span<const ShardCheck> earlier, const Execute& next,
                      Reporter& reporter) {
  const Program& program = simulation.lowered.program;
  std::vector<std::shared_ptr<Device>> devices;
  for (const ShardCheck& check : earlier) {
    devices.push_back(std::make_shared<ScriptedDevice>(
        [&tape = check.tape, at = size_t{0}](std::string_view /*graph*/, const Ports& ports,
                                             Reporter& /*reporter*/) mutable {
          for (const Port& port : ports.outputs) {
            std::ranges::copy(tape.slice(at, port.bytes.size()).span(), port.bytes.begin());
            at += port.bytes.size();
          }
        }));
  }
  devices.push_back(std::make_shared<ScriptedDevice>(next));
  devices.resize(program.binaries, std::make_shared<ScriptedDevice>([](auto&&...) {}));
  return Recording::make(*make_program_model("npu", simulation.graph, program, join_devices(program, devices)),
                         simulation.script, reporter);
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
  std::vector<std::byte> tape;
  play_behind(
      *this, earlier,
      [&](std::string_view name, const Ports& ports, Reporter& inner) {
        execute(name, ports, inner);
        for (const Port& port : ports.outputs) tape.insert(tape.end(), port.bytes.begin(), port.bytes.end());
      },
      reporter);
  check.tape = Bytes::copy_of(tape);

  const std::set<std::string> longest = graphs_of_whole_context(lowered.program);
  for (const StaticGraph& own : graphs_in(lowered.graphs, static_cast<int>(earlier.size()))) {
    if (!longest.contains(own.name) && std::ranges::count(check.errors, own.name, &LayerError::graph) > 0) continue;
    execute(own.name, SampledLaunch(own, samples).ports(), reporter);
  }
  return check;
}

Recording Simulation::answers(std::span<const ShardCheck> all, Reporter& reporter) const {
  return play_behind(*this, all, {}, reporter);
}

}  // namespace hexlm
