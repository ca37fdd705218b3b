// Phi-3 and its successors: fused projections, which become separate weights here, and LongRoPE.
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {

Blueprint phi3(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 32064,
                               .hidden = 3072,
                               .intermediate = 8192,
                               .layers = 32,
                               .heads = 32,
                               .max_context = 4096,
                               .epsilon = 1e-5};
  const Settings s = kDefaults.read(config);
  const int window = config.has("sliding_window") ? read_size(config, "sliding_window", 0) : 0;

  const auto attention = [&](const Scope& scope, Value x) {
    const int q = s.heads * s.head_dim;
    const int kv = s.kv_heads * s.head_dim;
    const auto part = [&](std::string_view name, int first, int outputs) {
      return linear((scope / "qkv_proj").slice(name, first, q + 2 * kv), x, outputs);
    };
    return attend(scope, {part("q_proj", 0, q), part("k_proj", q, kv), part("v_proj", q + kv, kv)}, s, window,
                  Bias::No);
  };
  const auto mlp = [&](const Scope& scope, Value x) {
    const Scope fused = scope / "gate_up_proj";
    const Value gate = linear(fused.slice("gate_proj", 0, 2 * s.intermediate), x, s.intermediate);
    const Value up = linear(fused.slice("up_proj", s.intermediate, 2 * s.intermediate), x, s.intermediate);
    return linear(scope / "down_proj", scope.emit(Gated{s.nonlinearity}, {gate, up}), s.hidden);
  };
  const auto layer = [&](const Scope& scope, Value x, int /*index*/) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s));
    return x + mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s));
  };
  return language_model(s,
                        {.ropes = {read_rope(config, s, {.partial = true, .yarn_is_longrope = true})}, .layer = layer});
}

}  // namespace hexlm::families
