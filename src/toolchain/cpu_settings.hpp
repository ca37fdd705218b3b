#pragma once

#include "base/thread_pool.hpp"
#include "package/documents.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// Tries the CPU's 8-bit KV cache on built-in text. Some models have keys whose few huge channels leave the others no
/// bits, and those keep 16.
CpuSettings find_cpu_settings(const Graph& graph, const TextCodec& codec, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
