// Qwen2-VL and Qwen2.5-VL: Qwen2 with positions on three axes, and a tower that takes an image of any size whole.
// The later tower has RMSNorm, a gated MLP, and in most layers attention within windows.
#include <algorithm>
#include <cmath>

#include "models/families.hpp"
#include "models/qwen_tower.hpp"

namespace hexlm::families {
namespace {

TowerBlueprint qwen2_tower(const Config& vision, const Settings& s, const ImageSettings& images, int text_width,
                           const QwenBlock& block) {
  TowerBlocks blocks = qwen_tower_blocks(vision, s, block);
  blocks.embed = [&](const Scope& visual) {
    const Scope scope = visual / "patch_embed" / "proj";
    return scope.emit(EmbedPatches{scope.matrix("weight", s.hidden, images.patch_values())}, {});
  };
  blocks.head = [&](const Scope& visual, Value x) {
    const Scope scope = visual / "merger";
    return plain_mlp(scope / "mlp" / 0, scope / "mlp" / 2, block.norm(scope / "ln_q", x, s, s.hidden), x.width(),
                     Nonlinearity::Gelu, text_width);
  };
  return vision_tower(s, images, blocks);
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
  const Settings s = qwen_tower_settings(vision, read_size(vision, "embed_dim", 1280), 32, Nonlinearity::QuickGelu);
  const auto inner = static_cast<int>(s.hidden * std::clamp(vision.get("mlp_ratio", 4.0), 0.0, 256.0));
  const auto mlp = [&](const Scope& scope, Value x) {
    return plain_mlp(scope / "fc1", scope / "fc2", x, inner, s.nonlinearity, s.hidden);
  };
  return qwen2_tower(vision, s, qwen_images(config, 151655, 14), text_width, {layer_norm, mlp});
}

TowerBlueprint qwen2_5_vl_tower(const Config& config, int text_width) {
  const Config vision = config.child("vision_config");
  Settings s = qwen_tower_settings(vision, read_size(vision, "hidden_size", 3584), 32, Nonlinearity::Silu);
  s.intermediate = read_size(vision, "intermediate_size", 3420);
  ImageSettings images = qwen_images(config, 151655, 14);
  images.window = std::max(1, read_size(vision, "window_size", 112) / images.merge / images.patch);

  const auto unwindowed = vision.get<std::vector<int>>("fullatt_block_indexes", {7, 15, 23, 31});
  const auto window = [&](int layer) {
    const int side = images.window * images.merge;
    return std::ranges::count(unwindowed, layer) > 0 ? 0 : side * side;
  };
  const auto mlp = [&](const Scope& scope, Value x) { return gated_mlp(scope, x, s, Bias::Yes); };
  return qwen2_tower(vision, s, images, text_width, {rms_norm, mlp, window});
}

}  // namespace hexlm::families
