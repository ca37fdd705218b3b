// Llama 2 and 3, and the models that share their code, such as SmolLM2.
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint llama(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 32000,
                               .hidden = 4096,
                               .intermediate = 11008,
                               .layers = 32,
                               .heads = 32,
                               .max_context = 2048,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  const Bias attention_bias = read_bias(config, "attention_bias");
  const Bias mlp_bias = read_bias(config, "mlp_bias");

  const auto attention = [&](const Scope& scope, Value x) {
    return attend(scope, project_qkv(scope, x, s, attention_bias), s, /*window=*/0, attention_bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int /*index*/) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s));
    return x + gated_mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), s, mlp_bias);
  };
  return language_model(s, {.ropes = {read_rope(config, s)}, .layer = layer});
}

}  // namespace hexlm::families
