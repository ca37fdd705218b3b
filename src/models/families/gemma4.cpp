// Gemma 4's text model, as E2B and E4B have it: each layer has an embedding of its own, and the last layers read the
// keys and values of earlier ones.
#include <cmath>
#include <optional>

#include <nlohmann/json.hpp>
#include "base/error.hpp"
#include "models/blocks.hpp"
#include "models/families.hpp"

namespace hexlm::families {
namespace {

/// Local or global.
struct Gemma4Attention {
  Settings settings;
  int rope = 0;
  std::optional<Qkv> latest;
};

/// Later versions of transformers save it for each layer.
int read_global_head_dim(const Config& config, const Settings& s, const std::vector<int>& windows) {
  if (!config.has("per_layer_config")) return read_size(config, "global_head_dim", 512, 4096);
  const Config all = config.child("per_layer_config");
  const std::vector<std::string> keys = all.keys();
  if (keys.empty()) return s.head_dim;
  const auto is_alike = [&](const std::string& key) {
    const size_t layer = std::strtoul(key.c_str(), nullptr, 10);
    return layer < windows.size() && windows[layer] == 0 && all.json(key) == all.json(keys[0]);
  };
  if (std::ssize(keys) != std::ranges::count(windows, 0) || !std::ranges::all_of(keys, is_alike) ||
      all.child(keys[0]).keys() != std::vector<std::string>{"head_dim"})
    throw Error("{} must give all global layers one head_dim, and nothing else", config.where("per_layer_config"));
  return read_size(all.child(keys[0]), "head_dim", 0, 4096);
}

RopeSpec read_gemma4_rope(const Config& config, const char* layer_type, const Settings& s, std::string_view usual) {
  const bool is_given = config.has("rope_parameters");
  return read_rope(config,
                   is_given ? config.child("rope_parameters").child(layer_type) : Config::parse(usual, config.source()),
                   s, {});
}

void refuse_larger_gemma4(const Config& config) {
  for (const char* key : {"enable_moe_block", "attention_k_eq_v"}) {
    if (config.get(key, false))
      throw Error("{} is true, but only the kind of E2B and E4B is supported", config.where(key));
  }
  if (config.get<std::string>("use_bidirectional_attention", "") == "all")
    throw Error("{} is \"all\", but only models that write text are supported",
                config.where("use_bidirectional_attention"));
}

}  // namespace

Blueprint gemma4(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 262144,
                               .hidden = 2304,
                               .intermediate = 9216,
                               .layers = 30,
                               .heads = 8,
                               .kv_heads = 4,
                               .head_dim = 256,
                               .max_context = 131072,
                               .epsilon = 1e-6,
                               .tied = true};
  refuse_larger_gemma4(config);
  Settings s = kDefaults.read(config);
  s.nonlinearity = read_nonlinearity(config, Nonlinearity::GeluTanh, "hidden_activation");
  s.score_channels = 1;
  const Bias bias = read_bias(config, "attention_bias");
  std::vector<int> windows = read_layer_windows(
      config, s.layers, /*slides=*/true, [](int layer) { return (layer + 1) % 6 != 0; }, 512);
  windows.back() = 0;  // whatever the config says
  const int first_sharing = s.layers - config.get("num_kv_shared_layers", 0);
  const int own_channels = config.get("hidden_size_per_layer_input", 256) == 0
                               ? 0
                               : read_size(config, "hidden_size_per_layer_input", 256, 4096);
  Gemma4Attention local = {s, 0};
  Gemma4Attention global = {s, 1};
  global.settings.head_dim = read_global_head_dim(config, s, windows);
  Settings wide = s;
  wide.intermediate *= config.get("use_double_wide_mlp", false) ? 2 : 1;

  // As in Gemma 3, the stream is divided by the root of its width.
  const float root = std::sqrt(static_cast<float>(s.hidden));
  const auto pre_norm = [&](const Scope& scope, Value x) {
    return scope.emit(RmsNorm{scope.vector("weight", s.hidden), s.epsilon / root / root}, {x});
  };
  const auto post_norm = [&](const Scope& scope, Value x, float epsilon) {
    return scope.emit(RmsNorm{scope.vector("weight", s.hidden, {.factor = 1 / root}), epsilon}, {x});
  };

  const auto attention = [&](const Scope& scope, Value x, int index) {
    auto& [own, spec, latest] = windows[index] == 0 ? global : local;
    const Rope rope{spec, own.head_dim};
    const auto heads = [&, dim = own.head_dim](const char* name, int count) {
      return linear(scope / name, x, count * dim, bias);
    };
    const Value queries =
        (scope / "q_rope").emit(rope, {rms_norm(scope / "q_norm", heads("q_proj", s.heads), s, own.head_dim)});
    if (index < first_sharing) {
      const Value keys = rms_norm(scope / "k_norm", heads("k_proj", s.kv_heads), s, own.head_dim);
      latest = {queries, (scope / "k_rope").emit(rope, {keys}),
                (scope / "v_norm").emit(RmsNorm{kNoWeight, s.epsilon, s.kv_heads}, {heads("v_proj", s.kv_heads)})};
    } else {
      for (const char* name : {"k_proj", "v_proj", "k_norm"}) (scope / name).leave_unused();
    }
    if (!latest)
      throw Error("{} leaves layer {} no keys of its kind to share", config.where("num_kv_shared_layers"), index);
    return attend_without_rope(scope, {queries, latest->keys, latest->values}, own, windows[index], bias);
  };

  // The paper's input is (projected + sqrt(channels) * looked up) / sqrt(2). The norm that follows hides a common
  // factor.
  const auto with_own_input = [&](const Scope& scope, Value x, int index) {
    const Scope model(*x.builder, "model");
    const int all = s.layers * own_channels;
    const auto channels = static_cast<float>(own_channels);
    const Scope projection =
        (model / "per_layer_model_projection").slice(std::to_string(index), index * own_channels, all);
    const WeightId gain =
        (model / "per_layer_projection_norm").vector("weight", own_channels, {.factor = 1 / std::sqrt(channels)});
    const WeightId table =
        (model / "embed_tokens_per_layer")
            .matrix_in_parts("weight", read_size(config, "vocab_size_per_layer_input", 262144), all, s.layers);
    const Value embedding = {x.builder, 0};
    const Value projected =
        (scope / "projected_input").emit(RmsNorm{gain, s.epsilon}, {linear(projection, embedding, own_channels)});
    const Value looked_up = (scope / "own_embedding").emit(LookUp{table, index, s.layers}, {});
    const Value input = (scope / "own_input").emit(Add{}, {projected, looked_up});

    // No norm stands before this linear. The Scale gives the quantizer a place to turn loud channels down.
    const Scope gate = scope / "per_layer_input_gate";
    const Value opened =
        gate.emit(Linear{gate.matrix("weight", own_channels, s.hidden, root)}, {(gate / "input").emit(Scale{}, {x})});
    const Value gated = (scope / "gated_input").emit(Gated{s.nonlinearity}, {opened, input});
    return x + post_norm(scope / "post_per_layer_input_norm", linear(scope / "per_layer_projection", gated, s.hidden),
                         s.epsilon * 2 / channels);
  };

  const auto layer = [&](const Scope& scope, Value x, int index) {
    const Value attended = attention(scope / "self_attn", pre_norm(scope / "input_layernorm", x), index);
    x = x + post_norm(scope / "post_attention_layernorm", attended, s.epsilon);
    const Value fed =
        gated_mlp(scope / "mlp", pre_norm(scope / "pre_feedforward_layernorm", x), index < first_sharing ? s : wide);
    x = x + post_norm(scope / "post_feedforward_layernorm", fed, s.epsilon);
    if (own_channels > 0) x = with_own_input(scope, x, index);
    return (scope / "layer_scalar").emit(Scale{scope.vector("layer_scalar", 1)}, {x});
  };
  constexpr std::string_view kGlobalRope =
      R"({"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6})";
  return language_model(s,
                        {.ropes = {read_gemma4_rope(config, "sliding_attention", s, "{}"),
                                   read_gemma4_rope(config, "full_attention", global.settings, kGlobalRope)},
                         .layer = layer,
                         .final_norm = [&](const Scope& scope, Value x, const Settings&) { return pre_norm(scope, x); },
                         .logit_cap = config.has("final_logit_softcapping")
                                          ? static_cast<float>(read_positive(config, "final_logit_softcapping"))
                                          : 0});
}

}  // namespace hexlm::families
