#pragma once

#include "formats/config.hpp"
#include "graph/builder.hpp"
#include "models/tower.hpp"

namespace hexlm {

/// The graph that config.json describes, by its `model_type`. No weight is read.
Blueprint describe_model(const Config& config);

/// Its vision tower, if it is of a family that has one.
std::optional<TowerBlueprint> describe_tower(const Config& config);

namespace families {

Blueprint gemma3(const Config& config);
Blueprint gemma4(const Config& config);
Blueprint lfm2(const Config& config);
Blueprint llama(const Config& config);
Blueprint mistral(const Config& config);
Blueprint phi3(const Config& config);
Blueprint phimoe(const Config& config);
Blueprint qwen2(const Config& config);
Blueprint qwen2_decoder(const Config& config, const Settings& s, const RopeSpec& rope);
Blueprint qwen2_vl(const Config& config);
Blueprint qwen3(const Config& config);
Blueprint qwen3_5(const Config& config);
Blueprint qwen3_moe(const Config& config);
Blueprint qwen3_vl(const Config& config);
std::vector<int> qwen3_vl_tapped_layers(const Config& config);
Blueprint smollm3(const Config& config);

// These get the whole config, and the width of the text model's embeddings.
TowerBlueprint idefics3_tower(const Config& config, int text_width);
TowerBlueprint qwen2_vl_tower(const Config& config, int text_width);
TowerBlueprint qwen2_5_vl_tower(const Config& config, int text_width);
TowerBlueprint qwen3_5_tower(const Config& config, int text_width);
TowerBlueprint qwen3_vl_tower(const Config& config, int text_width);

}  // namespace families
}  // namespace hexlm
