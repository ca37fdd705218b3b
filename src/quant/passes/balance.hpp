#pragma once

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"
#include "quant/storage/store.hpp"

namespace hexlm {

/// The inner channels of a gated MLP cannot be rotated, but they can be scaled and reordered without changing the
/// logits. This moves size from loud channels into the down projection's weights, and sorts them from quiet to loud:
/// a block then holds weights of like size, and rounding meets the loudest first.
void balance_mlps(Graph& graph, std::span<const Window> windows, const WeightStore& store, ThreadPool& pool,
                  Reporter& reporter);

/// Gives the channels the order and the scales that they have in `example`, which was quantized from this graph.
void balance_like(Graph& graph, const Graph& example, const WeightStore& store, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
