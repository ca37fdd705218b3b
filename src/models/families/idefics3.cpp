// Idefics3 and SmolVLM: a SigLIP tower on square tiles, whose patches are merged by a pixel shuffle. The text model is
// whichever `text_config` names.
#include "models/families.hpp"

namespace hexlm::families {

TowerBlueprint idefics3_tower(const Config& config, int text_width) {
  const Config vision = config.child("vision_config");
  const int tile = read_size(vision, "image_size", 224, /*most=*/4096);
  const ImageSettings images{.token = config.get("image_token_id", 128257),
                             .patch = read_size(vision, "patch_size", 32),
                             .merge = read_size(config, "scale_factor", 2),
                             .filter = Filter::Lanczos,
                             .mean = {127.5, 127.5, 127.5},
                             .deviation = {127.5, 127.5, 127.5},
                             .tile = tile,
                             .longest_side = 4 * tile,
                             .before_tile = "<fake_token_around_image><row_{row}_col_{column}>",
                             .after_row = "\n",
                             .after_grid = "\n",
                             .before_overview = "<fake_token_around_image><global-img>",
                             .after_image = "<fake_token_around_image>"};
  const int side = images.tile / images.patch;
  Settings s{.hidden = read_size(vision, "hidden_size", 1152),
             .intermediate = read_size(vision, "intermediate_size", 3072),
             .layers = read_size(vision, "num_hidden_layers", 12, kMaxLayers),
             .heads = read_size(vision, "num_attention_heads", 16, kMaxHeads),
             .max_context = side * side,
             .epsilon = vision.get("layer_norm_eps", 1e-6F),
             .nonlinearity = read_nonlinearity(vision, Nonlinearity::GeluTanh)};
  s.kv_heads = s.heads;
  s.head_dim = s.hidden / s.heads;

  const auto embed = [&](const Scope& model) {
    const Scope scope = model / "vision_model" / "embeddings";
    return scope.emit(EmbedPatches{(scope / "patch_embedding").matrix("weight", s.hidden, images.patch_values()),
                                   (scope / "patch_embedding").vector("bias", s.hidden),
                                   (scope / "position_embedding").matrix("weight", side * side, s.hidden), side},
                      {});
  };
  const auto attention = [&](const Scope& scope, Value x) {
    return linear(scope / "out_proj", attend_to_patches(scope, project_qkv(scope, x, s, Bias::Yes), s), s.hidden,
                  Bias::Yes);
  };
  const auto layer = [&](const Scope& model, Value x, int index) {
    const Scope scope = model / "vision_model" / "encoder" / "layers" / index;
    x = x + attention(scope / "self_attn", layer_norm(scope / "layer_norm1", x, s));
    return x + plain_mlp(scope / "mlp" / "fc1", scope / "mlp" / "fc2", layer_norm(scope / "layer_norm2", x, s),
                         s.intermediate, s.nonlinearity, s.hidden);
  };
  const auto connector = [&](const Scope& model, Value x) {
    x = layer_norm(model / "vision_model" / "post_layernorm", x, s, s.hidden);
    return linear(model / "connector" / "modality_projection" / "proj", x, text_width);
  };
  return vision_tower(s, images, {.name = "model", .embed = embed, .layer = layer, .head = connector});
}

}  // namespace hexlm::families
