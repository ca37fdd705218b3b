#include "models/families.hpp"

#include <map>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

struct Family {
  Blueprint (*text)(const Config&) = nullptr;
  TowerBlueprint (*tower)(const Config&, int text_width) = nullptr;
};

const std::map<std::string, Family>& families_by_model_type() {
  using namespace families;
  static const std::map<std::string, Family> all = {
      {"gemma3", {gemma3}},
      {"gemma4", {gemma4}},
      {"idefics3", {llama, idefics3_tower}},
      {"lfm2", {lfm2}},
      {"llama", {llama}},
      {"mistral", {mistral}},
      {"phi3", {phi3}},
      {"phimoe", {phimoe}},
      {"qwen2", {qwen2}},
      {"qwen2_5_vl", {qwen2_vl, qwen2_5_vl_tower}},
      {"qwen2_vl", {qwen2_vl, qwen2_vl_tower}},
      {"qwen3", {qwen3}},
      {"qwen3_5", {qwen3_5, qwen3_5_tower}},
      {"qwen3_moe", {qwen3_moe}},
      {"qwen3_vl", {qwen3_vl, qwen3_vl_tower}},
      {"smollm3", {smollm3}},
  };
  return all;
}

}  // namespace

Blueprint describe_model(const Config& config) {
  const auto& by_model_type = families_by_model_type();
  const Config text = config.text();
  auto type = text.get<std::string>("model_type");
  if (type.ends_with("_text")) type.resize(type.rfind('_'));
  const auto family = by_model_type.find(type);
  if (family == by_model_type.end()) {
    const std::vector known = map_to_vector(by_model_type, [](const auto& entry) { return entry.first; });
    throw Error("{} is \"{}\", but the supported families are {}", text.where("model_type"), type, format_list(known))
        .with_hint("a family is one short file: see docs/design/adding-a-family.md.");
  }
  Blueprint blueprint = family->second.text(text);
  blueprint.graph.family = type;
  blueprint.graph.check_structure();
  return blueprint;
}

std::optional<TowerBlueprint> describe_tower(const Config& config) {
  const auto family = families_by_model_type().find(config.get<std::string>("model_type", ""));
  if (family == families_by_model_type().end() || family->second.tower == nullptr) return std::nullopt;
  const Graph text = describe_model(config).graph;
  if (text.is_embedder()) return std::nullopt;
  TowerBlueprint tower = family->second.tower(config, text.hidden_size());
  if (tower.images.token < 0 || tower.images.token >= text.output_width()) {
    throw Error("{} is {}, but the vocabulary has {} tokens", config.where("image_token_id"), tower.images.token,
                text.output_width());
  }
  tower.blueprint.graph.family = family->first;
  tower.blueprint.graph.check_structure();
  return tower;
}

}  // namespace hexlm
