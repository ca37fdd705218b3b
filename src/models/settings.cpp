#include "models/settings.hpp"
#include "formats/pooling.hpp"

#include <algorithm>
#include <climits>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr int kMaxHeadDim = 4096;

/// Model cards have people add YaRN to a config, and leave max_position_embeddings as it is. 0 without YaRN.
int yarn_context(const Config& config) {
  const char* key = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  if (!config.has(key)) return 0;
  const Config rope = config.child(key);
  if (rope.get<std::string>(rope.has("rope_type") ? "rope_type" : "type", "") != "yarn") return 0;
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const double stretched = rope.get("factor", 0.0) * (config.has(kOriginal) ? config : rope).get(kOriginal, 0);
  return static_cast<int>(std::clamp<double>(stretched, 0, INT_MAX));
}

}  // namespace

double read_positive(const Config& config, std::string_view key, std::optional<double> fallback) {
  const double value = fallback ? config.get(key, *fallback) : config.get<double>(key);
  if (!(value > 0)) throw Error("{} is {}, but must be positive", config.where(key), value);
  return value;
}

Nonlinearity read_nonlinearity(const Config& config, Nonlinearity usual, std::string_view key) {
  if (!config.has(key)) return usual;
  const auto name = config.get<std::string>(key);
  if (name == "silu" || name == "swish") return Nonlinearity::Silu;
  if (name == "gelu") return Nonlinearity::Gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Nonlinearity::GeluTanh;
  if (name == "quick_gelu") return Nonlinearity::QuickGelu;
  throw Error("{} is \"{}\", but only silu, gelu, gelu_pytorch_tanh and quick_gelu are supported", config.where(key),
              name);
}

int read_size(const Config& config, std::string_view key, int fallback, int most) {
  const int size = config.get(key, fallback);
  if (size < 1 || size > most) throw Error("{} is {}, but must be from 1 to {}", config.where(key), size, most);
  return size;
}

Settings Settings::read(const Config& config) const {
  if (!config.get("is_causal", true))
    throw Error("{} is false, but only models whose tokens see no later ones are supported", config.where("is_causal"));
  Settings s;
  s.vocabulary = read_size(config, "vocab_size", vocabulary);
  s.hidden = read_size(config, "hidden_size", hidden);
  s.intermediate = read_size(config, "intermediate_size", intermediate, 1 << 20);
  s.layers = read_size(config, "num_hidden_layers", layers, kMaxLayers);
  s.heads = read_size(config, "num_attention_heads", heads, kMaxHeads);
  const bool ungrouped = kv_heads == 0 || config.is_null("num_key_value_heads");
  s.kv_heads = read_size(config, "num_key_value_heads", ungrouped ? s.heads : kv_heads, kMaxHeads);
  s.head_dim = read_size(config, "head_dim", head_dim == 0 ? s.hidden / s.heads : head_dim, kMaxHeadDim);
  s.max_context = std::max(read_size(config, "max_position_embeddings", max_context, INT_MAX), yarn_context(config));
  s.epsilon = read_positive(config, "rms_norm_eps", epsilon);
  s.tied = config.get("tie_word_embeddings", tied);
  s.nonlinearity = read_nonlinearity(config, nonlinearity);
  s.embeds = config.get(kPoolsLastToken, false);
  return s;
}

std::vector<std::string> read_layer_types(const Config& config, int layers) {
  auto types = config.get<std::vector<std::string>>("layer_types", {});
  if (!types.empty() && std::ssize(types) != layers) {
    throw Error("{} has {} entries for {} layers", config.where("layer_types"), types.size(), layers);
  }
  return types;
}

std::vector<int> read_layer_windows(const Config& config, int layers) {
  return read_layer_windows(config, layers, config.get("use_sliding_window", false),
                            [&](int layer) { return layer >= config.get("max_window_layers", 28); });
}

std::vector<int> read_layer_windows(const Config& config, int layers, bool slides,
                                    const std::function<bool(int layer)>& may_slide, int usual_window) {
  const int window =
      slides && !config.is_null("sliding_window") ? read_size(config, "sliding_window", usual_window, INT_MAX) : 0;
  const std::vector<std::string> types = read_layer_types(config, layers);
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (types.empty()) {
      windows[layer] = may_slide(layer) ? window : 0;
    } else if (types[layer] == "sliding_attention" && window > 0) {
      windows[layer] = window;
    } else if (types[layer] != "full_attention") {
      throw Error("{} has \"{}\", but a layer must be full_attention, or sliding_attention with {}",
                  config.where("layer_types"), types[layer], slides ? "a sliding_window" : "use_sliding_window");
    }
  }
  return windows;
}

}  // namespace hexlm
