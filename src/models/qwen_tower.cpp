#include "models/qwen_tower.hpp"

#include <cmath>

namespace hexlm {
namespace {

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

}  // namespace

ImageSettings qwen_images(const Config& config, int usual_token, int usual_patch) {
  const Config vision = config.child("vision_config");
  return {.token = config.text().get("image_token_id", usual_token),
          .patch = read_size(vision, "patch_size", usual_patch),
          .merge = read_size(vision, "spatial_merge_size", 2),
          .frames = read_size(vision, "temporal_patch_size", 2),
          .filter = Filter::Bicubic,
          .mean = {0.48145466F * 255, 0.4578275F * 255, 0.40821073F * 255},
          .deviation = {0.26862954F * 255, 0.26130258F * 255, 0.27577711F * 255},
          .least_pixels = int64_t{56} * 56,
          .most_pixels = int64_t{28} * 28 * 1280};
}

Settings qwen_tower_settings(const Config& vision, int hidden, int usual_layers, Nonlinearity usual) {
  const int heads = read_size(vision, "num_heads", 16, kMaxHeads);
  return {.hidden = hidden,
          .layers = read_size(vision, "depth", usual_layers, kMaxLayers),
          .heads = heads,
          .head_dim = hidden / heads,
          .max_context = 1 << 20,  // it has no limit of its own
          .epsilon = 1e-6,
          .nonlinearity = read_nonlinearity(vision, usual)};
}

TowerBlocks qwen_tower_blocks(const Config& vision, const Settings& s, const QwenBlock& block) {
  const auto attention = [=](const Scope& scope, Value x, int window) {
    const auto part = [&](std::string_view name, int index) {
      return linear((scope / "qkv").slice(name, index * s.hidden, 3 * s.hidden), x, s.hidden, Bias::Yes);
    };
    Qkv qkv = {part("q", 0), part("k", 1), part("v", 2)};
    qkv.queries = (scope / "q_rope").emit(Rope{0, s.head_dim}, {qkv.queries});
    qkv.keys = (scope / "k_rope").emit(Rope{0, s.head_dim}, {qkv.keys});
    return linear(scope / "proj", attend_to_patches(scope, qkv, s, window), s.hidden, Bias::Yes);
  };
  const auto layer = [=](const Scope& visual, Value x, int index) {
    const Scope scope = visual / "blocks" / index;
    x = x + attention(scope / "attn", block.norm(scope / "norm1", x, s, s.hidden), block.window(index));
    return x + block.mlp(scope / "mlp", block.norm(scope / "norm2", x, s, s.hidden));
  };
  return {.name = "visual", .ropes = {axial_rope(vision, s.head_dim)}, .layer = layer};
}

}  // namespace hexlm
