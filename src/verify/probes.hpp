#pragma once

#include "engine/load.hpp"

namespace hexlm {

/// Plays a build's probes, and throws an Error of kind Unverified unless the model gives the answers that Qualcomm's
/// simulator gave when the build was made.
Agreement replay_probes(const Recording& probes, const Model& model, Reporter& reporter);

/// The same for a package's build. The simulator gets one context at a time.
Agreement replay_probes(const Package& package, const LoadOptions& options, ThreadPool& pool, Reporter& reporter);

/// The same on devices that `load` gives, one at a time.
Agreement replay_probes(const Recording& probes, const Graph& graph, const Program& program, const ContextLoader& load,
                        Reporter& reporter);

}  // namespace hexlm
