#include "models/blocks.hpp"

#include <cmath>

namespace hexlm {

Bias read_bias(const Config& config, std::string_view key) { return config.get(key, false) ? Bias::Yes : Bias::No; }

Value linear(const Scope& scope, Value x, int outputs, Bias bias) {
  const WeightId weight = scope.matrix("weight", outputs, x.width());
  return scope.emit(Linear{weight, bias == Bias::Yes ? scope.vector("bias", outputs) : kNoWeight}, {x});
}

Value rms_norm(const Scope& scope, Value x, const Settings& s, int width) {
  if (width == 0) width = x.width();
  return scope.emit(RmsNorm{scope.vector("weight", width), s.epsilon, x.width() / width}, {x});
}

Value layer_norm(const Scope& scope, Value x, const Settings& s, int width) {
  if (width == 0) width = x.width();
  return scope.emit(LayerNorm{scope.vector("weight", width), scope.vector("bias", width), s.epsilon, x.width() / width},
                    {x});
}

Qkv project_qkv(const Scope& scope, Value x, const Settings& s, Bias bias) {
  return {linear(scope / "q_proj", x, s.heads * s.head_dim, bias),
          linear(scope / "k_proj", x, s.kv_heads * s.head_dim, bias),
          linear(scope / "v_proj", x, s.kv_heads * s.head_dim, bias)};
}

Qkv with_rope(const Scope& scope, const Qkv& qkv, const Settings& s, int spec) {
  const Rope rope{spec, s.head_dim};
  return {(scope / "q_rope").emit(rope, {qkv.queries}), (scope / "k_rope").emit(rope, {qkv.keys}), qkv.values};
}

Value causal_attention(const Scope& scope, const Qkv& qkv, const Settings& s, int window) {
  const float scale = 1 / std::sqrt(static_cast<float>(s.score_channels == 0 ? s.head_dim : s.score_channels));
  return scope.emit(Attention{s.heads, s.kv_heads, s.head_dim, scale, window}, {qkv.queries, qkv.keys, qkv.values});
}

Value attend(const Scope& scope, const Qkv& qkv, const Settings& s, int window, Bias output_bias) {
  return attend_without_rope(scope, with_rope(scope, qkv, s), s, window, output_bias);
}

Value attend_without_rope(const Scope& scope, const Qkv& qkv, const Settings& s, int window, Bias output_bias) {
  return linear(scope / "o_proj", causal_attention(scope, qkv, s, window), s.hidden, output_bias);
}

Value gated_mlp(const Scope& scope, Value x, const Settings& s, Bias bias) {
  const Value gate = linear(scope / "gate_proj", x, s.intermediate, bias);
  const Value up = linear(scope / "up_proj", x, s.intermediate, bias);
  return linear(scope / "down_proj", scope.emit(Gated{s.nonlinearity}, {gate, up}), s.hidden, bias);
}

Value mixture(const Scope& scope, Value x, Experts op, int experts, int channels,
              const std::array<const char*, 3>& names) {
  for (int index = 0; index < experts; ++index) {
    const Scope expert = scope / "experts" / index;
    op.experts.push_back({.gate = (expert / names[0]).matrix("weight", channels, x.width()),
                          .up = (expert / names[1]).matrix("weight", channels, x.width()),
                          .down = (expert / names[2]).matrix("weight", x.width(), channels)});
  }
  return scope.emit(op, {x, linear(scope / "gate", x, experts)});
}

Blueprint language_model(const Settings& s, const DecoderBlocks& decoder) {
  GraphBuilder builder;
  builder.blueprint.graph.max_context = s.max_context;
  builder.blueprint.graph.ropes = decoder.ropes;
  const Scope model(builder, "model");
  const Scope head(builder, "lm_head");

  const WeightId table = (model / "embed_tokens").matrix("weight", s.vocabulary, s.hidden);
  Value x = (model / "embed_tokens").emit(Embed{table}, {});
  for (builder.layer = 0; builder.layer < s.layers; ++builder.layer) {
    x = decoder.layer(model / "layers" / builder.layer, x, builder.layer);
  }
  x = decoder.final_norm(model / decoder.final_norm_name, (model / "wanted_rows").emit(SelectRows{}, {x}), s);
  if (s.embeds) {
    // The identity is the place where a quantized model turns its rotated stream back.
    const Scope output = model / "output";
    head.leave_unused();
    output.emit(Linear{output.identity("weight", s.hidden)}, {x}).give_as(kEmbeddings);
    return std::move(builder.blueprint);
  }
  head.emit(Linear{s.tied ? table : head.matrix("weight", s.vocabulary, s.hidden),
                   decoder.head_bias == Bias::Yes ? head.vector("bias", s.vocabulary) : kNoWeight},
            {x})
      .give_as(kLogits, decoder.logit_cap);
  return std::move(builder.blueprint);
}

}  // namespace hexlm
