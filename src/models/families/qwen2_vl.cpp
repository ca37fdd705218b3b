// Qwen2-VL and Qwen2.5-VL: Qwen2 with positions on three axes, and a tower that takes an image of any size whole.
// The later tower has RMSNorm, a gated MLP, and in most layers attention within windows.
#include <algorithm>
#include <cmath>

#include "models/families.hpp"
#include "models/settings.hpp"

namespace hexlm::families {
namespace {

ImageSettings qwen_images(const Config& config, const Config& vision) {
  return {.token = config.text().get("image_token_id", 151655),
          .patch = read_size(vision, "patch_size", 14),
          .merge = read_size(vision, "spatial_merge_size", 2),
          .frames = read_size(vision, "temporal_patch_size", 2),
          .filter = Filter::Bicubic,
          .mean = {0.48145466F * 255, 0.4578275F * 255, 0.40821073F * 255},
          .deviation = {0.26862954F * 255, 0.26130258F * 255, 0.27577711F * 255},
          .least_pixels = int64_t{56} * 56,
          .most_pixels = int64_t{28} * 28 * 1280};
}

Settings qwen_tower_settings(const Config& vision, int hidden, Nonlinearity usual) {
  const int heads = read_size(vision, "num_heads", 16, kMaxHeads);
  return {.hidden = hidden,
          .layers = read_size(vision, "depth", 32, kMaxLayers),
          .heads = heads,
          .head_dim = hidden / heads,
          .max_context = 1 << 20,  // it has no limit of its own
          .epsilon = 1e-6,
          .nonlinearity = read_nonlinearity(vision, usual)};
}

/// Half of a head's pairs turn with the patch's row, and half with its column.
RopeSpec axial_rope(const Config& vision, int head_dim) {
  const float theta = vision.has("rope_parameters") ? vision.child("rope_parameters").get("rope_theta", 1e4F) : 1e4F;
  const int half = head_dim / 2;
  RopeSpec rope;
  for (const int axis : {1, 2}) {
    for (int channel = 0; channel < half; channel += 2) {
      rope.frequencies.push_back(1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(half)));
      rope.axes.push_back(axis);
    }
  }
  return rope;
}

/// What differs between the two towers.
struct QwenBlock {
  decltype(&rms_norm) norm;
  std::function<Value(const Scope& scope, Value x)> mlp;
  std::function<int(int layer)> window;
};

TowerBlueprint qwen_tower(const Config& vision, const Settings& s, const ImageSettings& images, int text_width,
                          const QwenBlock& block) {
  const auto embed = [&](const Scope& visual) {
    const Scope scope = visual / "patch_embed" / "proj";
    return scope.emit(EmbedPatches{scope.matrix("weight", s.hidden, images.patch_values())}, {});
  };
  const auto attention = [&](const Scope& scope, Value x, int window) {
    const auto part = [&](std::string_view name, int index) {
      return linear((scope / "qkv").slice(name, index * s.hidden, 3 * s.hidden), x, s.hidden, Bias::Yes);
    };
    Qkv qkv = {part("q", 0), part("k", 1), part("v", 2)};
    qkv.queries = (scope / "q_rope").emit(Rope{0, s.head_dim}, {qkv.queries});
    qkv.keys = (scope / "k_rope").emit(Rope{0, s.head_dim}, {qkv.keys});
    return linear(scope / "proj", attend_to_patches(scope, qkv, s, window), s.hidden, Bias::Yes);
  };
  const auto layer = [&](const Scope& visual, Value x, int index) {
    const Scope scope = visual / "blocks" / index;
    x = x + attention(scope / "attn", block.norm(scope / "norm1", x, s, s.hidden), block.window(index));
    return x + block.mlp(scope / "mlp", block.norm(scope / "norm2", x, s, s.hidden));
  };
  const auto merger = [&](const Scope& visual, Value x) {
    const Scope scope = visual / "merger";
    return plain_mlp(scope / "mlp" / 0, scope / "mlp" / 2, block.norm(scope / "ln_q", x, s, s.hidden), x.width(),
                     Nonlinearity::Gelu, text_width);
  };
  return vision_tower(s, images, {"visual", {axial_rope(vision, s.head_dim)}, embed, layer, merger});
}

}  // namespace

Blueprint qwen2_vl(const Config& config) {
  constexpr Settings kDefaults{.vocabulary = 152064,
                               .hidden = 8192,
                               .intermediate = 29568,
                               .layers = 80,
                               .heads = 64,
                               .kv_heads = 8,
                               .max_context = 32768,
                               .epsilon = 1e-5};
  const Settings s = kDefaults.read(config);
  return qwen2_decoder(config, s, read_rope(config, s, {.theta = 1e6, .sections = {16, 24, 24}}));
}

TowerBlueprint qwen2_vl_tower(const Config& config, int text_width) {
  const Config vision = config.child("vision_config");
  const Settings s = qwen_tower_settings(vision, read_size(vision, "embed_dim", 1280), Nonlinearity::QuickGelu);
  const auto inner = static_cast<int>(s.hidden * std::clamp(vision.get("mlp_ratio", 4.0), 0.0, 256.0));
  const auto mlp = [&](const Scope& scope, Value x) {
    return plain_mlp(scope / "fc1", scope / "fc2", x, inner, s.nonlinearity, s.hidden);
  };
  return qwen_tower(vision, s, qwen_images(config, vision), text_width, {layer_norm, mlp, [](int) { return 0; }});
}

TowerBlueprint qwen2_5_vl_tower(const Config& config, int text_width) {
  const Config vision = config.child("vision_config");
  Settings s = qwen_tower_settings(vision, read_size(vision, "hidden_size", 3584), Nonlinearity::Silu);
  s.intermediate = read_size(vision, "intermediate_size", 3420);
  ImageSettings images = qwen_images(config, vision);
  images.window = std::max(1, read_size(vision, "window_size", 112) / images.merge / images.patch);

  const auto unwindowed = vision.get<std::vector<int>>("fullatt_block_indexes", {7, 15, 23, 31});
  const auto window = [&](int layer) {
    const int side = images.window * images.merge;
    return std::ranges::count(unwindowed, layer) > 0 ? 0 : side * side;
  };
  const auto mlp = [&](const Scope& scope, Value x) { return gated_mlp(scope, x, s, Bias::Yes); };
  return qwen_tower(vision, s, images, text_width, {rms_norm, mlp, window});
}

}  // namespace hexlm::families
