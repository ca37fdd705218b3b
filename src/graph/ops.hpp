#pragma once

#include <variant>

#include "graph/ops/attention.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/delta_rule.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/experts.hpp"
#include "graph/ops/hadamard.hpp"
#include "graph/ops/inputs.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/norms.hpp"

namespace hexlm {

/// No visitor of it has a catch-all, so the compiler lists what a new op still lacks.
using Op = std::variant<Embed, EmbedPatches, InputRows, Linear, RmsNorm, LayerNorm, Rope, Attention, Add, Gated,
                        Activate, SelectRows, Experts, CausalConv, Hadamard, DeltaRule, Scale, LookUp>;

}  // namespace hexlm
