#pragma once

#include "base/fault.hpp"
#include "base/thread_pool.hpp"
#include "package/proof/recording.hpp"
#include "text/codec.hpp"

// The texts on which an embedder is judged.
namespace hexlm {

/// Sentences and longer passages, each for its one embedding.
Script embedding_script(const TextCodec& codec, int max_context);

/// Nothing if the float embedder finds the sentences that mean the same.
std::optional<Fault> find_poor_retrieval(const Graph& graph, const TextCodec& codec, ThreadPool& pool,
                                         Reporter& reporter);

}  // namespace hexlm
