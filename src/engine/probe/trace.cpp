#include "engine/probe/trace.hpp"

#include "engine/probe/known_rows.hpp"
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

void Trace::append(std::span<const std::byte> bytes) {
  const std::lock_guard lock(mutex_);
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  has_grown_.notify_all();
}

void Trace::read(size_t offset, std::span<std::byte> bytes, const Reporter& reporter) const {
  std::unique_lock lock(mutex_);
  while (!has_grown_.wait_for(lock, kPollInterval, [&] { return bytes_.size() >= offset + bytes.size(); }))
    reporter.check_cancelled();
  std::ranges::copy(std::span(bytes_).subspan(offset, bytes.size()), bytes.begin());
}

Bytes Trace::copy() const {
  const std::lock_guard lock(mutex_);
  return Bytes::copy_of(bytes_);
}

std::shared_ptr<Device> replay_traces(const Program& program, std::span<const Trace> traces, const Execute& next) {
  std::vector<std::shared_ptr<Device>> devices;
  devices.reserve(program.binaries + 1);
  for (const Trace& trace : traces) {
    devices.push_back(std::make_shared<ScriptedDevice>(
        [&trace, at = size_t{0}](std::string_view /*graph*/, const Ports& ports, Reporter& reporter) mutable {
          for (const Port& port : ports.outputs) {
            trace.read(at, port.bytes, reporter);
            at += port.bytes.size();
          }
        }));
  }
  devices.push_back(std::make_shared<ScriptedDevice>(next));
  devices.resize(program.binaries, std::make_shared<ScriptedDevice>([](auto&&...) {}));
  return join_devices(program, devices);
}

void record_trace(const Graph& graph, const Program& program, std::span<Trace> traces, const Probes& probes,
                  const Execute& execute, Reporter& reporter) {
  const auto record = [&](std::string_view name, const Ports& ports, Reporter& inner) {
    execute(name, ports, inner);
    for (const Port& port : ports.outputs) traces.back().append(port.bytes);
  };
  const std::shared_ptr<Device> device = replay_traces(program, traces.first(traces.size() - 1), record);
  play(*make_program_model("npu", graph, program, std::make_shared<KnownRows>(graph, program, probes, device)),
       probes.logits.script, reporter, [](auto&&...) {});
}

}  // namespace hexlm
