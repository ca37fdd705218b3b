#pragma once

#include <functional>

#include "npu/device.hpp"
#include "npu/program.hpp"
#include "package/recording.hpp"

// Runs a script through a program with only one context on a device at a time. A context's tape is the outputs of its
// launches, one after another. The script's tokens are fixed, and experts lie with their routers, so nothing that later
// contexts compute comes back to an earlier one: it is launched in the same order every time.
namespace hexlm {

using Execute = std::function<void(std::string_view graph, const Ports& ports, Reporter& reporter)>;

/// The tape of the context behind the `earlier` ones, whose launches go to `execute`.
Bytes record_tape(const Graph& graph, const Program& program, const std::vector<Bytes>& earlier, const Script& script,
                  const Execute& execute, Reporter& reporter);

/// Answers the script once, as the devices did. The context behind the tapes goes to `next`, and those behind it do
/// nothing.
std::shared_ptr<Device> play_tapes(const Program& program, const std::vector<Bytes>& tapes, const Execute& next = {});

}  // namespace hexlm
