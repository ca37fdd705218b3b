#include "models/tower.hpp"

#include <cmath>

namespace hexlm {

Value attend_to_patches(const Scope& scope, const Qkv& qkv, const Settings& s, int window) {
  const float scale = 1 / std::sqrt(static_cast<float>(s.head_dim));
  return scope.emit(Attention{s.heads, s.heads, s.head_dim, scale, window, /*causal=*/false},
                    {qkv.queries, qkv.keys, qkv.values});
}

Value plain_mlp(const Scope& first, const Scope& second, Value x, int inner, Nonlinearity nonlinearity, int outputs) {
  const Value opened = (first / "act").emit(Activate{nonlinearity}, {linear(first, x, inner, Bias::Yes)});
  return linear(second, opened, outputs, Bias::Yes);
}

TowerBlueprint vision_tower(const Settings& s, const ImageSettings& images, const TowerBlocks& blocks) {
  images.check();
  GraphBuilder builder;
  builder.blueprint.graph.max_context = s.max_context;
  builder.blueprint.graph.ropes = blocks.ropes;
  const Scope tower(builder, blocks.name);
  Value x = blocks.embed(tower);
  for (builder.layer = 0; builder.layer < s.layers; ++builder.layer) x = blocks.layer(tower, x, builder.layer);
  blocks.head(tower, (tower / "merged_patches").emit(SelectRows{images.merge * images.merge}, {x}))
      .give_as(kEmbeddings);
  return {std::move(builder.blueprint), images};
}

}  // namespace hexlm
