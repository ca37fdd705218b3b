#pragma once

#include "base/fault.hpp"
#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// Whether the float model makes no sense, which is asked before any long work. It reads plain English twice over.
///
/// The likely cause comes from experiments: other bases for RoPE, and a task that needs no tokenizer. Without
/// `explains`, they are spared where the verdict is clear.
std::optional<Fault> find_incoherence(const Graph& graph, const TextCodec& codec, bool explains, ThreadPool& pool,
                                      Reporter& reporter);

}  // namespace hexlm
