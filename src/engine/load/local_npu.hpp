#pragma once

#include "engine/load/load_options.hpp"
#include "engine/probe/probe.hpp"
#include "package/package.hpp"

// The NPU of the device that this runs on: whether there is one, which build fits it, and loading that.
namespace hexlm {

/// Whether `npu` is Qualcomm's simulator here, and not a real one.
bool npu_is_simulated();

/// The SoC whose build `emulator` and `npu` use: on a phone its own, on a PC the one asked for or else the first.
/// Throws with the `compile` line to run if the package has no such build.
const Soc& choose_soc(const Package& package, const LoadOptions& options);

/// Whether the last load failed its probes, or ended the process.
bool has_failed_to_load(const Package& package, const LoadOptions& options);

/// A build's first load with each QNN replays the quick probes.
std::unique_ptr<Model> load_local_npu(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                      Reporter& reporter);

/// Loads a build whatever came of that before, and replays all its probes.
ProbeResult probe_local_npu(const Package& package, const LoadOptions& options, Reporter& reporter);

}  // namespace hexlm
