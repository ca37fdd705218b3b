#pragma once

#include "base/progress.hpp"
#include "formats/checkpoint.hpp"
#include "graph/builder.hpp"

namespace hexlm {

/// The checkpoint's model with all its weights: floats as they lie in the file, and integers, where it has them,
/// exactly. Throws if a tensor is missing, left over, of the wrong shape, or not finite.
Graph import_model(const Checkpoint& checkpoint, Reporter& reporter = Reporter::silent());

/// The same for its vision tower, which it must have. `import_model` refuses a checkpoint that lacks tensors of either.
Graph import_tower(const Checkpoint& checkpoint, Reporter& reporter = Reporter::silent());

/// From the names that families use to the checkpoint's own.
using TensorNames = std::map<std::string, std::string>;

/// Sees through the prefixes that different versions of transformers save.
TensorNames index_tensors(const Checkpoint& checkpoint);

/// Throws if the model needs a tensor that the checkpoint lacks, or would ignore one that changes the result.
void check_tensors_match(const Blueprint& blueprint, const Checkpoint& checkpoint, const TensorNames& names);

}  // namespace hexlm
