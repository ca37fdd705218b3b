#include "engine/probe/probe.hpp"

#include "npu/runner.hpp"

namespace hexlm {
namespace {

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

std::shared_ptr<Device> replay_traces(const Program& program, const std::vector<Bytes>& traces, const Execute& next) {
  std::vector<std::shared_ptr<Device>> devices;
  devices.reserve(program.binaries + 1);
  for (const Bytes& trace : traces) {
    devices.push_back(std::make_shared<ScriptedDevice>(
        [trace, at = size_t{0}](std::string_view /*graph*/, const Ports& ports, Reporter& /*reporter*/) mutable {
          for (const Port& port : ports.outputs) {
            std::ranges::copy(trace.slice(at, port.bytes.size()).span(), port.bytes.begin());
            at += port.bytes.size();
          }
        }));
  }
  devices.push_back(std::make_shared<ScriptedDevice>(next));
  devices.resize(program.binaries, std::make_shared<ScriptedDevice>([](auto&&...) {}));
  return join_devices(program, devices);
}

Bytes record_trace(const Graph& graph, const Program& program, const std::vector<Bytes>& earlier, const Script& script,
                   const Execute& execute, Reporter& reporter) {
  std::vector<std::byte> trace;
  const auto record = [&](std::string_view name, const Ports& ports, Reporter& inner) {
    execute(name, ports, inner);
    for (const Port& port : ports.outputs) trace.insert(trace.end(), port.bytes.begin(), port.bytes.end());
  };
  play(*make_program_model("npu", graph, program, replay_traces(program, earlier, record)), script, reporter,
       [](auto&&...) {});
  return Bytes::copy_of(trace);
}

}  // namespace hexlm
