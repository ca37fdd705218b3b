// SmolLM3: Llama, but some layers leave RoPE out.
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

/// For each layer. Despite its name, `no_rope_layers` has a 1 where RoPE is used.
std::vector<int> read_uses_rope(const Config& config, int layers) {
  if (!config.has("no_rope_layers")) {
    const int interval = read_size(config, "no_rope_layer_interval", 4);
    std::vector<int> uses_rope(layers, 1);
    for (int layer = interval - 1; layer < layers; layer += interval) uses_rope[layer] = 0;
    return uses_rope;
  }
  auto uses_rope = config.get<std::vector<int>>("no_rope_layers");
  if (std::ssize(uses_rope) < layers)
    throw Error("{} has {} entries for {} layers", config.where("no_rope_layers"), uses_rope.size(), layers);
  return uses_rope;
}

}  // namespace

Blueprint smollm3(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 128256,
                               .hidden = 2048,
                               .intermediate = 11008,
                               .layers = 36,
                               .heads = 16,
                               .kv_heads = 4,
                               .max_context = 32768,
                               .epsilon = 1e-6,
                               .tied = true};
  const Settings s = kDefaults.read(config);
  const Bias attention_bias = read_bias(config, "attention_bias");
  const Bias mlp_bias = read_bias(config, "mlp_bias");
  const std::vector<int> uses_rope = read_uses_rope(config, s.layers);
  const std::vector<int> windows =
      read_layer_windows(config, s.layers, config.get("use_sliding_window", false),
                         [&](int layer) { return config.has("sliding_window") && uses_rope[layer] == 0; });

  const auto attention = [&](const Scope& scope, Value x, int index) {
    const Qkv qkv = project_qkv(scope, x, s, attention_bias);
    return (uses_rope[index] != 0 ? attend : attend_without_rope)(scope, qkv, s, windows[index], attention_bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s), index);
    return x + gated_mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), s, mlp_bias);
  };
  return language_model(s, {.ropes = {read_rope(config, s, {.theta = 2e6})}, .layer = layer});
}

}  // namespace hexlm::families
