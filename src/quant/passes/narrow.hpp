#pragma once

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"
#include "quant/recipe.hpp"

namespace hexlm {

/// Gives linears 8-bit activations until the recipe's `activation_kl` is spent, those first that cost the least
/// divergence for their arithmetic. One whose outliers make the steps of its calibrated ranges coarse stays at 16 bits.
void narrow_activations(Graph& graph, const Recipe& recipe, std::span<const Window> windows, ThreadPool& pool,
                        Reporter& reporter);

/// The linears and experts that have 16-bit activations, if any has 8.
std::vector<ValueId> kept_at_16_bits(const Graph& graph);

}  // namespace hexlm
