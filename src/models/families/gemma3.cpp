// Gemma 3's text model: a norm on either side of each branch, and a RoPE each for local and global layers.
#include <cmath>

#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

enum Gemma3Rope { Global, Local };

std::vector<RopeSpec> read_gemma3_ropes(const Config& config, const Settings& s) {
  const auto child = [](const Config& parent, const char* key) {
    return parent.has(key) ? parent.child(key) : Config();
  };
  const Config global = child(child(config, "rope_parameters"), "full_attention");
  const Config local = child(child(config, "rope_parameters"), "sliding_attention");
  if (config.has("rope_scaling") && global.get<std::string>("rope_type", "default") != "default")
    throw Error("{} scales RoPE, but so does rope_parameters", config.where("rope_scaling"))
        .with_hint("keep one of them.");
  return {read_rope(config, config.has("rope_scaling") ? config.child("rope_scaling") : global, s,
                    {.theta = global.get("rope_theta", 1e6)}),
          read_rope(config, local, s, {.theta_key = "rope_local_base_freq"})};
}

}  // namespace

Blueprint gemma3(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 262208,
                               .hidden = 2304,
                               .intermediate = 9216,
                               .layers = 26,
                               .heads = 8,
                               .kv_heads = 4,
                               .head_dim = 256,
                               .max_context = 131072,
                               .epsilon = 1e-6,
                               .tied = true};
  Settings s = kDefaults.read(config);
  s.nonlinearity = read_nonlinearity(config, Nonlinearity::GeluTanh, "hidden_activation");
  s.score_channels = read_size(config, "query_pre_attn_scalar", 256);
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (config.has(key)) throw Error("{} is set, but capping is not supported", config.where(key));
  }
  if (config.get("use_bidirectional_attention", false))
    throw Error("{} is true, but only models that write text are supported",
                config.where("use_bidirectional_attention"));
  const Bias bias = read_bias(config, "attention_bias");
  const int period = read_size(config, "sliding_window_pattern", 6);
  const std::vector<int> windows =
      read_layer_windows(config, s.layers, /*slides=*/true, [&](int layer) { return (layer + 1) % period != 0; });

  // The paper's embeddings are multiplied by the root of their width. Here all that is added to them is divided by it,
  // which the norms that read the stream undo. That keeps the stream within 16-bit floats.
  const float shrink = 1 / std::sqrt(static_cast<float>(s.hidden));
  const auto norm = [](const Scope& scope, Value x, int width, float epsilon, float factor) {
    return scope.emit(
        RmsNorm{scope.vector("weight", width, {.offset = 1, .factor = factor}), epsilon, x.width() / width}, {x});
  };
  const auto pre_norm = [&](const Scope& scope, Value x) {
    return norm(scope, x, s.hidden, s.epsilon * shrink * shrink, 1);
  };
  const auto post_norm = [&](const Scope& scope, Value x) { return norm(scope, x, s.hidden, s.epsilon, shrink); };

  const auto attention = [&](const Scope& scope, Value x, int window) {
    Qkv qkv = project_qkv(scope, x, s, bias);
    qkv.queries = norm(scope / "q_norm", qkv.queries, s.head_dim, s.epsilon, 1);
    qkv.keys = norm(scope / "k_norm", qkv.keys, s.head_dim, s.epsilon, 1);
    return attend_without_rope(scope, with_rope(scope, qkv, s, window == 0 ? Global : Local), s, window, bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    const Value attended = attention(scope / "self_attn", pre_norm(scope / "input_layernorm", x), windows[index]);
    x = x + post_norm(scope / "post_attention_layernorm", attended);
    const Value fed = gated_mlp(scope / "mlp", pre_norm(scope / "pre_feedforward_layernorm", x), s);
    return x + post_norm(scope / "post_feedforward_layernorm", fed);
  };
  return language_model(
      s, {.ropes = read_gemma3_ropes(config, s),
          .layer = layer,
          .final_norm = [&](const Scope& scope, Value x, const Settings&) { return pre_norm(scope, x); }});
}

}  // namespace hexlm::families
