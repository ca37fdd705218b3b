#pragma once

#include "package/recording.hpp"

namespace hexlm {

/// Plays a build's probes, and throws an Error of kind Unverified unless the model gives the answers that Qualcomm's
/// simulator gave when the build was made.
Agreement replay_probes(const Recording& probes, const Model& model, Reporter& reporter);

}  // namespace hexlm
