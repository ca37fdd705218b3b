#pragma once

#include "base/thread_pool.hpp"
#include "graph/graph.hpp"

namespace hexlm {

/// What a linear's quantized weight is multiplied by.
enum class LinearInputs { Float, Int8 };

/// What an op's plain definition computes, on the fast kernels: one node over a whole window. For work that goes
/// through a model layer by layer. Results do not depend on the thread count.
Matrix evaluate(const Graph& graph, const Node& node, const Operands& inputs, const Window& window, ThreadPool& pool,
                LinearInputs linear_inputs = LinearInputs::Float);

/// x times the transpose of a quantized weight, with x in int8 as the backend has it. Faster, and a little noisy.
Matrix multiply_quantized(const Matrix& x, const Weight& weight, const float* bias, ThreadPool& pool);

}  // namespace hexlm
