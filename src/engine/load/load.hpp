#pragma once

#include "base/cache.hpp"
#include "cpu/cpu.hpp"
#include "engine/load/load_record.hpp"
#include "engine/probe/probe.hpp"
#include "npu/qnn/library.hpp"
#include "npu/runner.hpp"
#include "package/package.hpp"

// Choosing a backend for a package, loading it, and replaying its probes.
namespace hexlm {

struct LoadOptions {
  BackendChoice backend = BackendChoice::Auto;
  std::string soc;      // whose build to use on a PC; by default the first
  fs::path qnn_folder;  // by default, as qnn::locate finds it
  fs::path cache_folder =
      Cache::default_folder();  // for which files were hashed, and what came of loading onto the NPU
  CpuOptions cpu;
  NpuProfile* npu_profile = nullptr;     // optional; must outlive the model
  std::vector<std::string> user_tokens;  // beside those that the model lists
  int context = 0;                       // for which a real NPU keeps room; 0 for the build's longest

  bool needs_qnn() const { return backend == BackendChoice::Npu || backend == BackendChoice::Hybrid; }
};

using BinaryLoader = std::function<std::shared_ptr<Device>(int binary)>;

/// Puts a build's binaries on the simulator, each when it is asked for.
BinaryLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                           Reporter& reporter);

/// The parts that `load_package` would need on this device. The common one is enough to tell.
std::vector<std::string> parts_needed(const Package& package, const LoadOptions& options);

/// On a real NPU, a build's first load with each QNN replays the quick probes, and throws FaultFound if they fail.
/// `auto` then takes the CPU, and does so from the start after that, and for a while after loads that ended the
/// process. With `package.vision()` it loads the tower, which `hybrid` puts on the NPU. The pool must outlive the
/// model.
std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter);

// The NPU of the device that this runs on: whether there is one, which build fits it, and loading that.

/// Whether `npu` is Qualcomm's simulator here, and not a real one.
bool npu_is_simulated();

/// The SoC whose build `emulator` and `npu` use: on a phone its own, on a PC the one asked for or else the first.
/// Throws with the `compile` line to run if the package has no such build.
const Soc& choose_soc(const Package& package, const LoadOptions& options);

/// What became of the last loads on this device.
LoadRecord load_record_of(const Package& package, const LoadOptions& options);

/// A build's first load with each QNN replays the quick probes.
std::unique_ptr<Model> load_local_npu(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                      Reporter& reporter);

/// Loads a build whatever came of that before, and replays all its probes.
ProbeResult probe_local_npu(const Package& package, const LoadOptions& options, Reporter& reporter);

/// On a device its own; on a PC the one that the options name, or else all that are there.
std::vector<const Soc*> builds_to_check(const Package& package, const LoadOptions& options);

/// Replays all probes of a package's build: on a phone on its NPU, and on a PC on the simulator, unless the backend is
/// the emulator. Throws FaultFound unless they get their recorded answers.
ProbeResult verify_build(const Package& package, const LoadOptions& options, ThreadPool& pool, Reporter& reporter);

/// `replay_probes` on the devices of `load`, which it takes one at a time.
ProbeResult replay_by_shard(const Probes& probes, const Graph& graph, const Program& program, const BinaryLoader& load,
                            Reporter& reporter, const ProbeLimits& limits);

}  // namespace hexlm
