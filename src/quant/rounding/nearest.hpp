#pragma once

#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"

namespace hexlm {

/// Rounds each value to the nearest that the format holds.
Weight round_to_nearest(const Weight& weight, WeightFormat format);

/// The same for each weight that does not have its format yet.
void round_to_nearest(Graph& graph, const std::vector<WeightFormat>& formats, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
