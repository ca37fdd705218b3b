#pragma once

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

/// Sets the ranges from which the NPU's static encodings follow, by running the graph as it is on the windows.
/// Throws, naming the node, if a value is not finite.
void calibrate_ranges(Graph& graph, const std::vector<Window>& windows, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
