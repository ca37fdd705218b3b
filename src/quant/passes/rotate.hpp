#pragma once

#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"
#include "quant/storage/store.hpp"

namespace hexlm {

/// Ends the name of the square matrix before a tied head.
inline constexpr const char* kRotatedGain = ".rotated_gain";

/// Rotates the residual stream and each head's values, which spreads outliers over all channels and leaves the logits
/// as they are. The norms' gains go into the weights that read them. A tied head stays tied, behind one new square
/// matrix. A graph that this would change is left alone, with a note.
void rotate(Graph& graph, const WeightStore& store, ThreadPool& pool, Reporter& reporter);

bool can_rotate(const Graph& graph);

/// Makes a tower's embeddings fit a text model that has been rotated.
void rotate_embeddings(Graph& tower, const WeightStore& store, ThreadPool& pool);

}  // namespace hexlm
