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
  std::vector<Value> streams = {blocks.embed(tower)};
  for (builder.layer = 0; builder.layer < s.layers; ++builder.layer)
    streams.push_back(blocks.layer(tower, streams.back(), builder.layer));
  const SelectRows merge{images.merge * images.merge};
  std::vector<Value> taps;
  for (const int layer : blocks.tapped_layers) {
    const int index = static_cast<int>(taps.size());
    taps.push_back(blocks.tap(tower, (tower / "merged_patches" / index).emit(merge, {streams.at(layer + 1)}), index));
  }
  blocks.head(tower, (tower / "merged_patches").emit(merge, {streams.back()})).give_as(kEmbeddings);
  for (int index = 0; index < std::ssize(taps); ++index) taps[index].give_as(tap_name(index));
  return {std::move(builder.blueprint), images};
}

}  // namespace hexlm
