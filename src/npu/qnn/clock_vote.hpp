#pragma once

#include <optional>

#include "npu/qnn/library.hpp"

namespace hexlm::qnn {

/// A vote for the NPU's highest clocks, and for polling in the place of interrupts. It ends with this object.
class ClockVote {
 public:
  explicit ClockVote(const Backend& backend);
  ClockVote(const ClockVote&) = delete;
  ClockVote& operator=(const ClockVote&) = delete;
  ~ClockVote();

  /// Also after a restart of the DSP, which forgets all votes. Returns what QNN has refused, if anything.
  std::optional<std::string> cast();

 private:
  Status set(const PowerSetting& setting) const;

  const Backend& backend_;
  const PowerFunctions* power_ = nullptr;
  std::optional<uint32_t> id_;
};

}  // namespace hexlm::qnn
