#pragma once

#include "base/choices.hpp"
#include "cpu/cpu.hpp"
#include "engine/load_record.hpp"
#include "engine/probe.hpp"
#include "npu/qnn/library.hpp"
#include "npu/runner.hpp"
#include "package/package.hpp"

namespace hexlm {

enum class BackendChoice { Auto, Cpu, Emulator, Npu, Hybrid };
inline const Choices<BackendChoice> kBackends = {"the backend",
                                                 {{"auto", BackendChoice::Auto},
                                                  {"cpu", BackendChoice::Cpu},
                                                  {"emulator", BackendChoice::Emulator},
                                                  {"npu", BackendChoice::Npu},
                                                  {"hybrid", BackendChoice::Hybrid}}};

struct LoadOptions {
  BackendChoice backend = BackendChoice::Auto;
  std::string soc;                                       // whose build to use on a PC; by default the first
  fs::path qnn_folder;                                   // by default, as qnn::locate finds it
  fs::path cache_folder = LoadRecord::default_folder();  // for what came of loading onto this device's NPU
  CpuOptions cpu;
  NpuProfile* npu_profile = nullptr;  // optional; must outlive the model

  bool needs_qnn() const { return backend == BackendChoice::Npu || backend == BackendChoice::Hybrid; }
};

/// Whether `npu` is Qualcomm's simulator here, and not a real one.
bool npu_is_simulated();

using ContextLoader = std::function<std::shared_ptr<Device>(int context)>;

/// Puts a build's contexts on the simulator, each when it is asked for.
ContextLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                            Reporter& reporter);

/// The SoC whose build `emulator` and `npu` use: on a phone its own, on a PC the one asked for or else the first.
/// Throws with the `compile` line to run if the package has no such build.
const Soc& choose_soc(const Package& package, const LoadOptions& options);

/// The deliveries that `load_package` would need on this device. The common one is enough to tell.
std::vector<std::string> deliveries_needed(const Package& package, const LoadOptions& options);

/// Loads a build onto this device's real NPU, whatever came of that before, and replays all its probes.
ProbeResult probe_own_npu(const Package& package, const LoadOptions& options, Reporter& reporter);

/// On a real NPU, a build's first load with each QNN replays the quick probes, and throws FaultFound if they fail.
/// `auto` then takes the CPU, and does so from the start after that, or after a load that ended the process.
/// With `package.vision()` it loads the tower, which `hybrid` puts on the NPU. The pool must outlive the model.
std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter);

}  // namespace hexlm
