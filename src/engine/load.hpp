#pragma once

#include "engine/own_npu.hpp"
#include "npu/qnn/library.hpp"

namespace hexlm {

using ContextLoader = std::function<std::shared_ptr<Device>(int context)>;

/// Puts a build's contexts on the simulator, each when it is asked for.
ContextLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                            Reporter& reporter);

/// The deliveries that `load_package` would need on this device. The common one is enough to tell.
std::vector<std::string> deliveries_needed(const Package& package, const LoadOptions& options);

/// On a real NPU, a build's first load with each QNN replays the quick probes, and throws FaultFound if they fail.
/// `auto` then takes the CPU, and does so from the start after that, or after a load that ended the process.
/// With `package.vision()` it loads the tower, which `hybrid` puts on the NPU. The pool must outlive the model.
std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter);

}  // namespace hexlm
