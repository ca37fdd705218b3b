// Phi-MoE: LayerNorm, biases, and two experts for each token, chosen by the sparsemixer rule.
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint phimoe(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 32064,
                               .hidden = 4096,
                               .intermediate = 6400,
                               .layers = 32,
                               .heads = 32,
                               .kv_heads = 8,
                               .max_context = 131072,
                               .epsilon = 1e-5};
  const Settings s = kDefaults.read(config);
  const Bias bias = read_bias(config, "attention_bias");
  const int window = config.has("sliding_window") ? read_size(config, "sliding_window", 0) : 0;
  const int experts = read_size(config, "num_local_experts", 16, kMaxExperts);
  if (const int chosen = config.get("num_experts_per_tok", 2); chosen != 2) {
    throw Error("{} is {}, but the sparsemixer rule chooses 2", config.where("num_experts_per_tok"), chosen);
  }
  const Experts op{.chosen = 2, .margin = 2 * config.get("router_jitter_noise", 0.01F), .nonlinearity = s.nonlinearity};

  const auto attention = [&](const Scope& scope, Value x) {
    return attend(scope, project_qkv(scope, x, s, bias), s, window, bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int /*index*/) {
    x = x + attention(scope / "self_attn", layer_norm(scope / "input_layernorm", x, s));
    return x + mixture(scope / "block_sparse_moe", layer_norm(scope / "post_attention_layernorm", x, s), op, experts,
                       s.intermediate, {"w1", "w3", "w2"});
  };
  return language_model(
      s, {.ropes = {read_rope(config, s, {.theta = 1e6})},
          .layer = layer,
          .final_norm = [](const Scope& scope, Value x, const Settings& own) { return layer_norm(scope, x, own); },
          .head_bias = read_bias(config, "lm_head_bias")});
}

}  // namespace hexlm::families
