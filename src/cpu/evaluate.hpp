#pragma once

#include "base/thread_pool.hpp"
#include "graph/reference.hpp"

namespace hexlm {

/// What `evaluate_plainly` computes, on the fast kernels: one node over a whole window, with f32 activations whatever
/// the weights' format. For work that goes through a model layer by layer. Results do not depend on the thread count.
Matrix evaluate(const Graph& graph, const Node& node, const Operands& inputs, const Window& window, ThreadPool& pool);

}  // namespace hexlm
