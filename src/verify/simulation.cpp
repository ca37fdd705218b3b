#include "verify/simulation.hpp"

#include "npu/emulator.hpp"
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

}  // namespace

Simulation::Simulation(const Graph& graph, const Lowered& lowered, Script script, ThreadPool& pool)
    : graph_(graph), lowered_(lowered), script_(std::move(script)), pool_(pool) {}

void Simulation::run_next(const std::shared_ptr<Device>& device, Reporter& reporter) {
  Devices devices;
  for (const Tape& earlier : tapes_) {
    devices.push_back(std::make_shared<ScriptedDevice>(
        [next = earlier.begin()](std::string_view /*graph*/, const Ports& ports, Reporter& /*reporter*/) mutable {
          for (const Port& port : ports.outputs) std::ranges::copy(*next++, port.bytes.begin());
        }));
  }
  Tape tape;
  devices.push_back(std::make_shared<ScriptedDevice>([&](std::string_view graph, const Ports& ports, Reporter& inner) {
    device->execute(graph, ports, inner);
    for (const Port& port : ports.outputs) tape.emplace_back(port.bytes.begin(), port.bytes.end());
    keep_worst(compare_layers(find_graph(lowered_.graphs, graph), graph_.weights, ports, pool_));
  }));
  // The script's tokens are fixed, so nothing that later contexts compute comes back to this one.
  devices.resize(lowered_.program.binaries, std::make_shared<ScriptedDevice>([](auto&&...) {}));

  answers_ =
      Recording::make(*make_program_model("npu", graph_, lowered_.program, std::move(devices)), script_, reporter);
  tapes_.push_back(std::move(tape));
}

void Simulation::keep_worst(const std::vector<LayerError>& errors) {
  for (const LayerError& fresh : errors) {
    const auto known = std::ranges::find_if(
        errors_, [&](const LayerError& other) { return other.graph == fresh.graph && other.layer == fresh.layer; });
    if (known == errors_.end()) {
      errors_.push_back(fresh);
    } else if (fresh.error > known->error) {
      *known = fresh;
    }
  }
}

}  // namespace hexlm
