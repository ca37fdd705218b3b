#pragma once

#include "base/progress.hpp"
#include "formats/checkpoint.hpp"
#include "graph/graph.hpp"

namespace hexlm {

/// The checkpoint's model with all its weights: floats as they lie in the file, and integers, where it has them,
/// exactly. Throws if a tensor is missing, left over, of the wrong shape, or not finite.
Graph import_model(const Checkpoint& checkpoint, Reporter& reporter = Reporter::silent());

/// The same for its vision tower, which it must have. `import_model` refuses a checkpoint that lacks tensors of either.
Graph import_tower(const Checkpoint& checkpoint, Reporter& reporter = Reporter::silent());

}  // namespace hexlm
