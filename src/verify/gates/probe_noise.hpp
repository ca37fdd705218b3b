#pragma once

#include "compiler/lower.hpp"
#include "engine/probe/probe.hpp"
#include "verify/report/report.hpp"

namespace hexlm {

/// Stands for a sound device that rounds otherwise than the simulator: the emulator, with each norm's output moved by
/// up to one step. All must outlive it.
std::shared_ptr<Device> make_shaken_emulator(const Graph& graph, const Lowered& lowered, uint32_t seed,
                                             ThreadPool& pool);

/// Gives each tensor of the probes its limits, from how far such devices are off there and nearby. Returns
/// how near the first of them comes to the recorded answers.
Agreement set_limits_by_noise(Probes& probes, const Graph& graph, const Lowered& lowered, ThreadPool& pool,
                              Reporter& reporter);

/// Each op may be within its limit on the simulator, and yet the model amplify that. Throws FaultFound if it does.
void check_end_to_end(const Agreement& with_emulator, const Graph& graph, const Report& report);

}  // namespace hexlm
