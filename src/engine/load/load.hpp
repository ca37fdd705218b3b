#pragma once

#include "engine/load/local_npu.hpp"
#include "npu/qnn/library.hpp"

namespace hexlm {

using BinaryLoader = std::function<std::shared_ptr<Device>(int binary)>;

/// Puts a build's binaries on the simulator, each when it is asked for.
BinaryLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                           Reporter& reporter);

/// The parts that `load_package` would need on this device. The common one is enough to tell.
std::vector<std::string> parts_needed(const Package& package, const LoadOptions& options);

/// On a real NPU, a build's first load with each QNN replays the quick probes, and throws FaultFound if they fail.
/// `auto` then takes the CPU, and does so from the start after that, or after a load that ended the process.
/// With `package.vision()` it loads the tower, which `hybrid` puts on the NPU. The pool must outlive the model.
std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter);

}  // namespace hexlm
