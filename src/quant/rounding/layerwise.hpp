#pragma once

#include "quant/rounding/curvature.hpp"

namespace hexlm {

/// Gives each weight its format, one linear after the other. Each is fitted to the inputs that the quantized model
/// really gives it and to the outputs of the float model, and so makes up for part of the error before it.
/// Finished layers go into the journal, and a later call goes on behind them.
Graph round_layer_by_layer(const Graph& graph, const std::vector<WeightFormat>& formats,
                           std::span<const Window> windows, const Journal& journal, ThreadPool& pool,
                           Reporter& reporter);

}  // namespace hexlm
