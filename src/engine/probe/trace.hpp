#pragma once

#include <functional>

#include "npu/device.hpp"
#include "npu/program.hpp"
#include "package/proof/recording.hpp"

// To save memory, only one binary is loaded at a time. The outputs of its launches are recorded as its trace, and
// replayed to the next. That works because a script's tokens are fixed, and experts lie with their routers: nothing
// that a later binary computes comes back to an earlier one.
namespace hexlm {

using Execute = std::function<void(std::string_view graph, const Ports& ports, Reporter& reporter)>;

/// The trace of the binary that follows the `earlier` ones. Its launches go to `execute`.
Bytes record_trace(const Graph& graph, const Program& program, const std::vector<Bytes>& earlier, const Script& script,
                   const Execute& execute, Reporter& reporter);

/// Answers the script once, as the traced binaries did. The one after them goes to `next`, and any others do nothing.
std::shared_ptr<Device> replay_traces(const Program& program, const std::vector<Bytes>& traces,
                                      const Execute& next = {});

}  // namespace hexlm
