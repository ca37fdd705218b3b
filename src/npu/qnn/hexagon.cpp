#include "npu/qnn/hexagon.hpp"

#include "base/error.hpp"

namespace hexlm::qnn {
namespace {

/// Contexts run one at a time, so one buffer serves what they all spill. The first gives its size.
Setting spill_fill_group(Handle first_context, uint64_t bytes) {
  const auto address = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(first_context));
  return {.option = 2, .at_8 = uint32_t(address), .at_12 = uint32_t(address >> 32), .rest = {bytes}};
}

/// A vote for the highest clocks, which ends with its id.
class ClockVote {
 public:
  explicit ClockVote(const Backend& backend) {
    backend.call(kPowerFunctions, &power_);
    check(power_->create_id(0, 0, &id_), "createPowerConfigId");
  }
  ClockVote(const ClockVote&) = delete;
  ClockVote& operator=(const ClockVote&) = delete;

  ~ClockVote() {
    set({kPolling, 0});
    power_->destroy_id(id_);
  }

  void cast() const {
    constexpr uint32_t kPerformanceMode = 0x10;
    constexpr uint32_t kWakeMicroseconds = 40;
    constexpr uint32_t kTop = 0xA0;  // the least, the wanted and the most voltage, of the bus and then of the core
    const PowerSetting clocks = {
        kClocks, id_, 1, 0, kPerformanceMode, 1, kWakeMicroseconds, 0, 0, 1, kTop, kTop, kTop, 1, kTop, kTop, kTop};
    for (const PowerSetting& setting : {clocks, PowerSetting{kLatency, 100}, PowerSetting{kPolling, 9999}}) {
      check(set(setting), "setPowerConfig");
    }
  }

 private:
  static constexpr uint32_t kClocks = 1;
  static constexpr uint32_t kLatency = 2;  // these two take microseconds
  static constexpr uint32_t kPolling = 3;

  Status set(const PowerSetting& setting) const {
    const std::array<const PowerSetting*, 2> list = {&setting, nullptr};
    return power_->set(id_, list.data());
  }

  const PowerFunctions* power_ = nullptr;
  uint32_t id_ = 0;
};

}  // namespace

Hexagon::Hexagon(const Target& target, const std::vector<fs::path>& files, Reporter& reporter)
    : backend_(target), memory_(backend_) {
  std::vector<Binary> binaries;
  uint64_t spill_fill_bytes = 0;
  for (const fs::path& file : files) {
    for (const GraphSignature& graph : binaries.emplace_back(backend_, map_file(file)).metadata.graphs) {
      spill_fill_bytes = std::max(spill_fill_bytes, graph.spill_fill_bytes);
    }
  }
  Progress progress(reporter, "loading onto the NPU", std::ssize(binaries));
  for (const Binary& binary : binaries) {
    std::vector<Setting> settings;
    if (binaries.size() > 1 && spill_fill_bytes > 0) {
      settings = {spill_fill_group(contexts_.empty() ? nullptr : contexts_.back().handle(), spill_fill_bytes)};
    }
    contexts_.emplace_front(backend_, binary, settings);
    for (const GraphSignature& graph : binary.metadata.graphs) homes_[graph.name] = &contexts_.front();
    progress.advance();
  }
}

void Hexagon::execute(std::string_view graph, const Ports& ports, Reporter& /*reporter*/) {
  const auto home = homes_.find(graph);
  if (home == homes_.end()) throw Error("no context binary has the graph {}", graph);
  home->second->execute(graph, ports, &memory_);
}

Burst Hexagon::burst() {
  const std::lock_guard lock(burst_mutex_);
  if (Burst held = burst_.lock()) return held;
  const auto vote = std::make_shared<ClockVote>(backend_);
  vote->cast();
  burst_ = vote;
  return vote;
}

}  // namespace hexlm::qnn
