#pragma once

#include "compiler/lower.hpp"
#include "engine/probe/probe.hpp"

namespace hexlm {

/// Stands for a sound device that rounds otherwise than the simulator: the emulator, with each norm's output moved by
/// up to one step. All must outlive it.
std::shared_ptr<Device> make_shaken_emulator(const Graph& graph, const Lowered& lowered, uint32_t seed,
                                             ThreadPool& pool);

/// Gives each tensor of the probes its limits, from how far such devices are off there and nearby.
void set_limits_by_noise(Probes& probes, const Graph& graph, const Lowered& lowered, ThreadPool& pool,
                         Reporter& reporter);

}  // namespace hexlm
