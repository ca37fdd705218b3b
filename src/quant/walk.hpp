#pragma once

#include <functional>

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

using NodeObserver = std::function<void(ValueId id, const Operands& inputs, const Matrix& output)>;

/// How many rows the windows are worth as evidence: text that repeats a few tokens counts for less.
int effective_rows(std::span<const Window> windows);

/// Runs one layer over a window, from the residual stream before it, and returns its last value.
Matrix run_layer(const Graph& graph, int layer, const Matrix& stream, const Window& window, ThreadPool& pool,
                 const NodeObserver& observer = {});

/// Runs the nodes that `expand_expert` gives, on the rows `x`.
void run_expert(const Graph& graph, std::span<const Node> nodes, Matrix x, LinearInputs linear_inputs, ThreadPool& pool,
                const NodeObserver& observer);

/// Takes the stream of every window through one layer, and then pages that layer out. Logits are not kept. The progress
/// advances once for each window.
void pass_layer(const Graph& graph, int layer, std::span<const Window> windows, std::vector<Matrix>& streams,
                ThreadPool& pool, Progress& progress, const NodeObserver& observer = {});

}  // namespace hexlm
