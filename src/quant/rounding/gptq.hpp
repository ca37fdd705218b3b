#pragma once

#include "quant/rounding/curvature.hpp"

namespace hexlm {

/// Rounds W to the Q that makes (W - Q) * L + offsets small, where `upper` is the transpose of L, the Cholesky factor
/// of the inputs' Gram matrix. That is GPTQ: each weight makes up for the errors of those rounded before it in its
/// row. A block's integer scale is the best of several, each tried to the end.
///
/// With `outputs`, rows also make up for the errors of the rows before them, where the loss couples them.
Weight round_with_feedback(const Weight& weight, WeightFormat format, const Matrix& upper, Matrix offsets,
                           std::span<const OutputBlock> outputs, ThreadPool& pool);

}  // namespace hexlm
