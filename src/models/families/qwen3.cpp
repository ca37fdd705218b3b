// Qwen3: each head's queries and keys are normalized before RoPE.
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint qwen3(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 151936,
                               .hidden = 4096,
                               .intermediate = 22016,
                               .layers = 32,
                               .heads = 32,
                               .kv_heads = 32,
                               .head_dim = 128,
                               .max_context = 32768,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  const Bias bias = read_bias(config, "attention_bias");
  const std::vector<int> windows = read_layer_windows(config, s.layers);

  const auto attention = [&](const Scope& scope, Value x, int window) {
    Qkv qkv = project_qkv(scope, x, s, bias);
    qkv.queries = rms_norm(scope / "q_norm", qkv.queries, s, s.head_dim);
    qkv.keys = rms_norm(scope / "k_norm", qkv.keys, s, s.head_dim);
    return attend(scope, qkv, s, window, bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s), windows[index]);
    return x + gated_mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), s);
  };
  return language_model(s, {.rope = read_rope(config, s), .layer = layer});
}

}  // namespace hexlm::families
