// Mistral: Llama without biases, and maybe with a sliding window.
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint mistral(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 32000,
                               .hidden = 4096,
                               .intermediate = 14336,
                               .layers = 32,
                               .heads = 32,
                               .kv_heads = 8,
                               .max_context = 131072,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  const std::vector<int> windows = read_layer_windows(config, s.layers, /*slides=*/true, [](int) { return true; });

  const auto attention = [&](const Scope& scope, Value x, int window) {
    return attend(scope, project_qkv(scope, x, s, Bias::No), s, window, Bias::No);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s), windows[index]);
    return x + gated_mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), s);
  };
  return language_model(s, {.ropes = {read_rope(config, s)}, .layer = layer});
}

}  // namespace hexlm::families
