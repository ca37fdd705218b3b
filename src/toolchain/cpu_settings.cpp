#include "toolchain/cpu_settings.hpp"

#include "cpu/cpu.hpp"
#include "verify/gates/passages.hpp"

namespace hexlm {

CpuSettings find_cpu_settings(const Graph& graph, const TextCodec& codec, ThreadPool& pool, Reporter& reporter) {
  constexpr double kMostKl = 0.001;
  if (graph.is_all_float() || graph.is_embedder()) return {};
  // Activations stay float, since any small change rounds int8 ones anew, which would hide the cache's own part.
  const auto with_cache = [&](int bits) {
    return make_cpu_model(graph, pool, {.float_activations = true, .kv_bits = bits, .pages_out = true});
  };
  WithoutProgress quiet(reporter);
  const Recording wide = Recording::make(*with_cache(16), reference_script(codec, graph.max_context), quiet);
  return {.kv_bits = wide.compare(*with_cache(8), quiet).kl <= kMostKl ? 8 : 16};
}

}  // namespace hexlm
