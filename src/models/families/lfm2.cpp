// LFM2 and LFM2.5: most layers have a short, gated convolution in the place of attention.
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

int read_lfm2_mlp_width(const Config& config, int stated) {
  constexpr int kMost = 1 << 20;
  const int width = read_size(config, "block_ff_dim", stated, kMost);
  if (!config.get("block_auto_adjust_ff_dim", true)) return width;
  const int two_thirds = 2 * width / 3;
  if (config.is_null("block_ffn_dim_multiplier")) return two_thirds;
  const double multiplied = two_thirds * config.get("block_ffn_dim_multiplier", 1.0);
  return round_up(static_cast<int>(std::clamp<double>(multiplied, 0, kMost)),
                  read_size(config, "block_multiple_of", 256));
}

std::vector<bool> read_lfm2_attending_layers(const Config& config, int layers) {
  const std::vector<std::string> types = read_layer_types(config, layers);
  const auto listed = config.get<std::vector<int>>("full_attn_idxs", {});
  std::vector<bool> attends(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (types.empty()) {
      attends[layer] = !config.has("full_attn_idxs") || std::ranges::count(listed, layer) > 0;
    } else if (types[layer] == "full_attention") {
      attends[layer] = true;
    } else if (types[layer] != "conv") {
      throw Error("{} has \"{}\", but a layer must be full_attention or conv", config.where("layer_types"),
                  types[layer]);
    }
  }
  return attends;
}

}  // namespace

Blueprint lfm2(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 65536,
                               .hidden = 2560,
                               .intermediate = 12288,
                               .layers = 32,
                               .heads = 32,
                               .kv_heads = 8,
                               .max_context = 128000,
                               .epsilon = 1e-5,
                               .tied = true};
  Settings s = kDefaults.read(config);
  s.intermediate = read_lfm2_mlp_width(config, s.intermediate);
  s.epsilon = read_positive(config, "norm_eps", kDefaults.epsilon);
  s.tied = config.get("tie_embedding", s.tied);
  if (config.get("conv_bias", false)) throw Error("{} is true, which is not supported", config.where("conv_bias"));
  const int taps = read_size(config, "conv_L_cache", 3, /*most=*/64);
  const std::vector<bool> attends = read_lfm2_attending_layers(config, s.layers);

  const auto convolution = [&](const Scope& scope, Value x) {
    const auto part = [&](const char* name, int index) {
      return linear((scope / "in_proj").slice(name, index * s.hidden, 3 * s.hidden), x, s.hidden);
    };
    const Gated product{Nonlinearity::Identity};
    const Value before = part("b", 0);
    const Value after = part("c", 1);
    Value y = (scope / "gated_input").emit(product, {before, part("x", 2)});
    y = (scope / "conv").emit(CausalConv{(scope / "conv").vector("weight", s.hidden * taps), taps}, {y});
    return linear(scope / "out_proj", (scope / "gated_output").emit(product, {after, y}), s.hidden);
  };
  const auto attention = [&](const Scope& scope, Value x) {
    Qkv qkv = project_qkv(scope, x, s, Bias::No);
    qkv.queries = rms_norm(scope / "q_layernorm", qkv.queries, s, s.head_dim);
    qkv.keys = rms_norm(scope / "k_layernorm", qkv.keys, s, s.head_dim);
    return linear(scope / "out_proj", causal_attention(scope, with_rope(scope, qkv, s), s, /*window=*/0), s.hidden);
  };
  const auto mlp = [&](const Scope& scope, Value x) {
    const Value gate = linear(scope / "w1", x, s.intermediate);
    const Value up = linear(scope / "w3", x, s.intermediate);
    return linear(scope / "w2", scope.emit(Gated{Nonlinearity::Silu}, {gate, up}), s.hidden);
  };
  const auto layer = [&](const Scope& scope, Value x, int index) {
    const Value normed = rms_norm(scope / "operator_norm", x, s);
    x = x + (attends[index] ? attention(scope / "self_attn", normed) : convolution(scope / "conv", normed));
    return x + mlp(scope / "feed_forward", rms_norm(scope / "ffn_norm", x, s));
  };
  return language_model(
      s, {.ropes = {read_rope(config, s, {.theta = 1e6})}, .layer = layer, .final_norm_name = "embedding_norm"});
}

}  // namespace hexlm::families
