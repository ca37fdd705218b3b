// The tower of Qwen3-VL and Qwen3.5: Qwen2-VL's, with learned places that are stretched over the image. In Qwen3-VL
// some of its layers have mergers of their own, whose outputs are added behind the first layers of the text model.
#include <cmath>

#include "base/error.hpp"
#include "models/families.hpp"
#include "models/qwen_tower.hpp"

namespace hexlm::families {
namespace {

TowerBlueprint qwen3_tower(const Config& config, const ImageSettings& images, int text_width,
                           const std::vector<int>& tapped) {
  const Config vision = config.child("vision_config");
  const Settings s = qwen_tower_settings(vision, read_size(vision, "hidden_size", 1152), 27, Nonlinearity::GeluTanh);
  if (!std::ranges::is_sorted(tapped) || (!tapped.empty() && (tapped.front() < 0 || tapped.back() >= s.layers)))
    throw Error("{} must name some of the {} layers, in order", vision.where("deepstack_visual_indexes"), s.layers);
  const int inner = read_size(vision, "intermediate_size", 4304);
  const int places = read_size(vision, "num_position_embeddings", 2304);

  const auto mlp = [&](const Scope& scope, Value x) {
    return plain_mlp(scope / "linear_fc1", scope / "linear_fc2", x, inner, s.nonlinearity, s.hidden);
  };
  const auto merger = [&](const Scope& scope, Value x, int normed_width) {
    return plain_mlp(scope / "linear_fc1", scope / "linear_fc2", layer_norm(scope / "norm", x, s, normed_width),
                     x.width(), Nonlinearity::Gelu, text_width);
  };
  TowerBlocks blocks = qwen_tower_blocks(vision, s, {layer_norm, mlp});
  blocks.embed = [&](const Scope& visual) {
    const Scope scope = visual / "patch_embed" / "proj";
    return scope.emit(
        EmbedPatches{scope.matrix("weight", s.hidden, images.patch_values()), scope.vector("bias", s.hidden),
                     (visual / "pos_embed").matrix("weight", places, s.hidden), static_cast<int>(std::sqrt(places)),
                     /*stretches=*/true},
        {});
  };
  blocks.head = [&](const Scope& visual, Value x) { return merger(visual / "merger", x, s.hidden); };
  blocks.tapped_layers = tapped;
  blocks.tap = [&](const Scope& visual, Value x, int index) {
    return merger(visual / "deepstack_merger_list" / index, x, x.width());
  };
  return vision_tower(s, images, blocks);
}

}  // namespace

std::vector<int> qwen3_vl_tapped_layers(const Config& config) {
  if (!config.has("vision_config")) return {};
  return config.child("vision_config").get<std::vector<int>>("deepstack_visual_indexes", {8, 16, 24});
}

TowerBlueprint qwen3_vl_tower(const Config& config, int text_width) {
  return qwen3_tower(config, qwen_images(config, 151655, 16), text_width, qwen3_vl_tapped_layers(config));
}

TowerBlueprint qwen3_5_tower(const Config& config, int text_width) {
  return qwen3_tower(config, qwen_images(config, 248056, 16), text_width, {});
}

}  // namespace hexlm::families
