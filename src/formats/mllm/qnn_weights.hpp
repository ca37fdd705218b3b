#pragma once

#include <string>

#include "formats/checkpoint.hpp"
#include "formats/mllm/index.hpp"

namespace hexlm {

/// Makes one weight of `module`'s integers and the scales and zero points that mllm's QNN quantizer stores beside
/// them, and removes all of those from the index.
Checkpoint::Entry take_qnn_weight(const std::string& module, MllmIndex& index, const Config& config);

}  // namespace hexlm
