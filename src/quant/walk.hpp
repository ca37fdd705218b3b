#pragma once

#include <functional>

#include "cpu/evaluate.hpp"

namespace hexlm {

using NodeObserver = std::function<void(ValueId id, const Operands& inputs, const Matrix& output)>;

/// Runs one layer over a window, from the residual stream before it, and returns its last value.
Matrix run_layer(const Graph& graph, int layer, const Matrix& stream, const Window& window, ThreadPool& pool,
                 const NodeObserver& observer = {});

}  // namespace hexlm
