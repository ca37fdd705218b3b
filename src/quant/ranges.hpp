#pragma once

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

/// Widens a node's ranges to hold what it computed. Throws, naming the node, if that is not finite.
void observe_ranges(const Graph& graph, Node& node, const Operands& inputs, const Matrix& output, const Window& window,
                    ThreadPool& pool);

/// Sets the ranges from which the NPU's static encodings follow, by running the graph as it is on the windows.
void calibrate_ranges(Graph& graph, const std::vector<Window>& windows, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
