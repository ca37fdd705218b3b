// Qwen3: each head's queries and keys are normalized before RoPE. In Qwen3-MoE, experts take the place of MLPs.
// Qwen3-VL has positions on three axes, and adds to its first layers what the tower gives for an image's rows.
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

constexpr Settings kQwen3Defaults{.vocabulary = 151936,
                                  .hidden = 4096,
                                  .intermediate = 22016,
                                  .layers = 32,
                                  .heads = 32,
                                  .kv_heads = 32,
                                  .head_dim = 128,
                                  .max_context = 32768,
                                  .epsilon = 1e-6};

Blueprint qwen3_decoder(const Config& config, const Settings& s, const std::vector<int>& windows,
                        const std::function<Value(const Scope& scope, Value x, int index)>& mlp,
                        const RopeDialect& rope = {}, int taps = 0) {
  const Bias bias = read_bias(config, "attention_bias");
  const auto attention = [&](const Scope& scope, Value x, int window) {
    Qkv qkv = project_qkv(scope, x, s, bias);
    qkv.queries = rms_norm(scope / "q_norm", qkv.queries, s, s.head_dim);
    qkv.keys = rms_norm(scope / "k_norm", qkv.keys, s, s.head_dim);
    return attend(scope, qkv, s, window, bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    x = x + attention(scope / "self_attn", rms_norm(scope / "input_layernorm", x, s), windows[index]);
    x = x + mlp(scope / "mlp", rms_norm(scope / "post_attention_layernorm", x, s), index);
    return index < taps ? x + (scope / "deepstack").emit(InputRows{tap_name(index), s.hidden}, {}) : x;
  };
  return language_model(s, {.ropes = {read_rope(config, s, rope)}, .layer = layer});
}

}  // namespace

Blueprint qwen3(const Config& config) {
  const Settings s = kQwen3Defaults.read(config);
  return qwen3_decoder(config, s, read_layer_windows(config, s.layers),
                       [&](const Scope& scope, Value x, int /*index*/) { return gated_mlp(scope, x, s); });
}

Blueprint qwen3_vl(const Config& config) {
  Settings defaults = kQwen3Defaults;
  defaults.max_context = 128000;
  const Settings s = defaults.read(config);
  const int taps = static_cast<int>(qwen3_vl_tapped_layers(config).size());
  if (taps > s.layers)
    throw Error("{} is {}, but the tower feeds {} layers", config.where("num_hidden_layers"), s.layers, taps);
  return qwen3_decoder(
      config, s, std::vector(s.layers, 0),
      [&](const Scope& scope, Value x, int /*index*/) { return gated_mlp(scope, x, s); },
      {.theta = 5e5, .sections = {24, 20, 20}, .interleaves = true}, taps);
}

Blueprint qwen3_moe(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 151936,
                               .hidden = 2048,
                               .intermediate = 6144,
                               .layers = 24,
                               .heads = 32,
                               .kv_heads = 4,
                               .max_context = 32768,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  const int experts =
      read_size(config, config.has("num_local_experts") ? "num_local_experts" : "num_experts", 128, kMaxExperts);
  const int channels = read_size(config, "moe_intermediate_size", 768, 1 << 20);
  const int sparse_step = read_size(config, "decoder_sparse_step", 1);
  const auto dense_layers = config.get<std::vector<int>>("mlp_only_layers", {});
  const Experts op{.chosen = read_size(config, "num_experts_per_tok", 8, experts),
                   .nonlinearity = s.nonlinearity,
                   .routing = config.get("norm_topk_prob", false) ? Routing::SoftmaxOfChosen : Routing::Softmax};

  const auto mlp = [&](const Scope& scope, Value x, int index) {
    if ((index + 1) % sparse_step != 0 || std::ranges::count(dense_layers, index) > 0) return gated_mlp(scope, x, s);
    return mixture(scope, x, op, experts, channels, {"gate_proj", "up_proj", "down_proj"});
  };
  const bool slides = config.get("use_sliding_window", false) && !config.is_null("sliding_window");
  return qwen3_decoder(config, s, std::vector(s.layers, slides ? read_size(config, "sliding_window", 4096) : 0), mlp);
}

}  // namespace hexlm::families
