#pragma once

#include "image/settings.hpp"
#include "models/blocks.hpp"

// What vision towers are made of, besides the blocks of decoders.
namespace hexlm {

struct TowerBlueprint {
  Blueprint blueprint;
  ImageSettings images;  // with the defaults of the family's image processor
};

/// Attention in both directions, without its output projection.
Value attend_to_patches(const Scope& scope, const Qkv& qkv, const Settings& s, int window = 0);

/// A linear to `inner` channels, the nonlinearity, and one to `outputs`.
Value plain_mlp(const Scope& first, const Scope& second, Value x, int inner, Nonlinearity nonlinearity, int outputs);

inline std::string tap_name(int index) { return "tap_" + std::to_string(index); }

/// The parts of a tower that differ among families. Each gets the scope of the whole tower.
struct TowerBlocks {
  std::string name;
  std::vector<RopeSpec> ropes;
  std::function<Value(const Scope& tower)> embed;
  std::function<Value(const Scope& tower, Value x, int index)> layer;
  std::function<Value(const Scope& tower, Value merged)> head;  // gets a token's patches side by side
  // Layers whose streams give outputs too, which the text model takes as its inputs of `tap_name`.
  std::vector<int> tapped_layers;
  std::function<Value(const Scope& tower, Value merged, int index)> tap;
};

TowerBlueprint vision_tower(const Settings& s, const ImageSettings& images, const TowerBlocks& blocks);

}  // namespace hexlm
