#pragma once

#include "engine/load/load.hpp"

namespace hexlm {

/// On a device its own; on a PC the one that the options name, or else all that are there.
std::vector<const Soc*> builds_to_check(const Package& package, const LoadOptions& options);

/// Replays all probes of a package's build: on a phone on its NPU, and on a PC on the simulator, unless the backend is
/// the emulator. Throws FaultFound unless they get their recorded answers.
ProbeResult verify_build(const Package& package, const LoadOptions& options, ThreadPool& pool, Reporter& reporter);

/// Gives a device that answers the script as those of `load` do, which it takes one at a time.
std::shared_ptr<Device> run_by_shard(const Script& script, const Graph& graph, const Program& program,
                                     const BinaryLoader& load, Reporter& reporter);

}  // namespace hexlm
