#include "npu/qnn/clock_vote.hpp"

#include <mutex>

#include "base/error.hpp"

namespace hexlm::qnn {
namespace {

constexpr uint32_t kClocks = 1;
constexpr uint32_t kLatency = 2;  // these two take microseconds
constexpr uint32_t kPolling = 3;

// Polling is one setting for the whole process, in which a vision tower and other models vote too.
std::mutex votes_mutex;
int open_votes = 0;

PowerSetting highest_clocks(uint32_t id) {
  constexpr uint32_t kPerformanceMode = 0x10;
  constexpr uint32_t kWakeMicroseconds = 40;
  constexpr uint32_t kTop = 0xA0;  // the least, the wanted and the most voltage, of the bus and then of the core
  return {kClocks, id, 1, 0, kPerformanceMode, 1, kWakeMicroseconds, 0, 0, 1, kTop, kTop, kTop, 1, kTop, kTop, kTop};
}

}  // namespace

ClockVote::ClockVote(const Backend& backend) : backend_(backend) {}

ClockVote::~ClockVote() {
  if (!id_) return;
  const std::lock_guard lock(votes_mutex);
  if (--open_votes == 0) set({kPolling, 0});
  power_->destroy_id(*id_);
}

std::optional<std::string> ClockVote::cast() {
  const std::lock_guard lock(votes_mutex);
  if (id_) {
    power_->destroy_id(*std::exchange(id_, std::nullopt));
    --open_votes;
  }
  try {
    backend_.call(kPowerFunctions, &power_);
    uint32_t id = 0;
    check(power_->create_id(0, 0, &id), "createPowerConfigId");
    id_ = id;
    ++open_votes;
    // Each is worth having without the others.
    const std::array statuses = {set(highest_clocks(id)), set({kLatency, 100}), set({kPolling, 9999})};
    check(std::ranges::max(statuses), "setPowerConfig");
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

Status ClockVote::set(const PowerSetting& setting) const {
  const std::array<const PowerSetting*, 2> list = {&setting, nullptr};
  return power_->set(*id_, list.data());
}

}  // namespace hexlm::qnn
