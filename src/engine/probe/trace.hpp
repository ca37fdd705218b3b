#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "npu/device.hpp"
#include "npu/program.hpp"
#include "package/proof/records.hpp"

// To save memory, not all binaries are loaded at a time. The outputs of one's launches are recorded as its trace, and
// replayed to the next. That works because a script's tokens are fixed, and experts lie with their routers: nothing
// that a later binary computes comes back to an earlier one.
namespace hexlm {

/// Other threads may read it while it is recorded.
class Trace {
 public:
  void append(std::span<const std::byte> bytes);

  /// Waits until these bytes are there, or the work is cancelled.
  void read(size_t offset, std::span<std::byte> bytes, const Reporter& reporter) const;

  Bytes copy() const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable has_grown_;
  std::vector<std::byte> bytes_;
};

using Execute = std::function<void(std::string_view graph, const Ports& ports, Reporter& reporter)>;

/// Records the last of `traces`, which are those of the first binaries. That one's launches go to `execute`.
/// The probes need no more than their script.
void record_trace(const Graph& graph, const Program& program, std::span<Trace> traces, const Probes& probes,
                  const Execute& execute, Reporter& reporter);

/// Answers the script once, as the traced binaries did. The one after them goes to `next`, and any others do nothing.
/// The traces must outlive it.
std::shared_ptr<Device> replay_traces(const Program& program, std::span<const Trace> traces, const Execute& next = {});

}  // namespace hexlm
