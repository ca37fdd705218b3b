// Qwen3.5's text model: three layers in four are gated DeltaNets, and attention has a gate behind it.
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

std::vector<bool> read_qwen3_5_attending_layers(const Config& config, int layers) {
  const std::vector<std::string> types = read_layer_types(config, layers);
  const int period = read_size(config, "full_attention_interval", 4);
  std::vector<bool> attends(layers);
  for (int layer = 0; layer < layers; ++layer) {
    attends[layer] = types.empty() ? (layer + 1) % period == 0 : types[layer] == "full_attention";
    if (!types.empty() && !attends[layer] && types[layer] != "linear_attention") {
      throw Error("{} has \"{}\", but a layer must be full_attention or linear_attention", config.where("layer_types"),
                  types[layer]);
    }
  }
  return attends;
}

Value gated_delta_net(const Scope& scope, Value x, const Config& config, const Settings& s) {
  constexpr int kMost = 512;
  const int taps = read_size(config, "linear_conv_kernel_dim", 4, kMost);
  const int heads = read_size(config, "linear_num_value_heads", 32, kMost);
  DeltaRule rule{.key_heads = read_size(config, "linear_num_key_heads", 16, kMost),
                 .key_dim = read_size(config, "linear_key_head_dim", 128, kMost),
                 .value_dim = read_size(config, "linear_value_head_dim", 128, kMost)};
  const Value qkv = linear(scope / "in_proj_qkv", x, rule.values_at(heads));
  const Value decays = linear(scope / "in_proj_a", x, heads);
  const Value rates = linear(scope / "in_proj_b", x, heads);
  const Value gate = linear(scope / "in_proj_z", x, heads * rule.value_dim);
  rule.convolution = {(scope / "conv1d").vector("weight", qkv.width() * taps), taps};
  rule.log_speeds = scope.vector("A_log", heads);
  rule.decay_bias = scope.vector("dt_bias", heads);
  rule.norm = {(scope / "norm").vector("weight", rule.value_dim), s.epsilon, heads};
  const Value mixed = scope.emit(rule, {qkv, decays, rates});
  return linear(scope / "out_proj", (scope / "gated").emit(Gated{Nonlinearity::Silu}, {gate, mixed}), s.hidden);
}

}  // namespace

Blueprint qwen3_5(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 248320,
                               .hidden = 4096,
                               .intermediate = 12288,
                               .layers = 32,
                               .heads = 16,
                               .kv_heads = 4,
                               .head_dim = 256,
                               .max_context = 32768,
                               .epsilon = 1e-6};
  const Settings s = kDefaults.read(config);
  if (s.nonlinearity != Nonlinearity::Silu) throw Error("{} must be silu", config.where("hidden_act"));
  const Bias bias = read_bias(config, "attention_bias");
  const std::vector<bool> attends = read_qwen3_5_attending_layers(config, s.layers);

  const auto norm = [&](const Scope& scope, Value x, int width) {
    return scope.emit(RmsNorm{scope.vector("weight", width, {.offset = 1}), s.epsilon, x.width() / width}, {x});
  };
  const auto attention = [&](const Scope& scope, Value x) {
    const int width = s.heads * s.head_dim;
    // For each head, q_proj has the query's channels and then the gate's.
    const auto part = [&](const char* name, int first) {
      return linear((scope / "q_proj").slice(name, first, 2 * width, s.head_dim, 2 * s.head_dim), x, width, bias);
    };
    const Qkv qkv = {norm(scope / "q_norm", part("q", 0), s.head_dim),
                     norm(scope / "k_norm", linear(scope / "k_proj", x, s.kv_heads * s.head_dim, bias), s.head_dim),
                     linear(scope / "v_proj", x, s.kv_heads * s.head_dim, bias)};
    const Value gate = part("gate", s.head_dim);
    const Value attended = causal_attention(scope, with_rope(scope, qkv, s), s, /*window=*/0);
    return linear(scope / "o_proj", (scope / "gated").emit(Gated{Nonlinearity::Sigmoid}, {gate, attended}), s.hidden,
                  bias);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    const Value normed = norm(scope / "input_layernorm", x, s.hidden);
    x = x + (attends[index] ? attention(scope / "self_attn", normed)
                            : gated_delta_net(scope / "linear_attn", normed, config, s));
    return x + gated_mlp(scope / "mlp", norm(scope / "post_attention_layernorm", x, s.hidden), s);
  };
  const RopeDialect dialect = {.partial = true, .sections = {11, 11, 10}, .share = 0.25, .interleaves = true};
  return language_model(
      s, {.ropes = {read_rope(config, s, dialect)},
          .layer = layer,
          .final_norm = [&](const Scope& scope, Value x, const Settings&) { return norm(scope, x, s.hidden); }});
}

}  // namespace hexlm::families
