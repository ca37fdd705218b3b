#pragma once

#include "models/tower.hpp"

// What the towers of Qwen2-VL and its successors share: they take an image of any size whole.
namespace hexlm {

ImageSettings qwen_images(const Config& config, int usual_token, int usual_patch);

Settings qwen_tower_settings(const Config& vision, int hidden, int usual_layers, Nonlinearity usual);

/// The parts of a layer that differ among them.
struct QwenBlock {
  decltype(&rms_norm) norm;
  std::function<Value(const Scope& scope, Value x)> mlp;
  std::function<int(int layer)> window = [](int /*layer*/) { return 0; };
};

/// With the name, the RoPE and the layers.
TowerBlocks qwen_tower_blocks(const Config& vision, const Settings& s, const QwenBlock& block);

}  // namespace hexlm
