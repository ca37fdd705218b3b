#pragma once

#include <map>
#include <string>

#include "formats/checkpoint.hpp"
#include "graph/builder.hpp"

namespace hexlm {

/// From the names that families use to the checkpoint's own.
using TensorNames = std::map<std::string, std::string>;

/// Sees through the prefixes that different versions of transformers save.
TensorNames index_tensors(const Checkpoint& checkpoint);

/// Throws if the model needs a tensor that the checkpoint lacks, or would ignore one that changes the result.
void check_tensors_match(const Blueprint& blueprint, const Checkpoint& checkpoint, const TensorNames& names);

}  // namespace hexlm
