// Qwen2 and Qwen2.5: biases on the queries, keys and values, and maybe a sliding window in the later layers.
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint qwen2(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 151936,
                               .hidden = 4096,
                               .intermediate = 22016,
                               .layers = 32,
                               .heads = 32,
                               .kv_heads = 32,
                               .max_context = 32768,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  return qwen2_decoder(config, s, read_rope(config, s));
}

Blueprint qwen2_decoder(const Config& config, const Settings& s, const RopeSpec& rope) {
  const std::vector<int> windows = read_layer_windows(config, s.layers);

  const auto attention = [&](const Scope& scope, Value x, int window) {
    return attend(scope, project_qkv(scope, x, s, Bias::Yes), s, window, Bias::No);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s), windows[index]);
    return x + gated_mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), s);
  };
  return language_model(s, {.ropes = {rope}, .layer = layer});
}

}  // namespace hexlm::families
