#include "models/families.hpp"

#include <map>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {

Blueprint describe_model(const Config& config) {
  static const std::map<std::string, Blueprint (*)(const Config&)> by_model_type = {
      {"llama", families::llama}, {"phi3", families::phi3},   {"phimoe", families::phimoe},
      {"qwen2", families::qwen2}, {"qwen3", families::qwen3},
  };
  const Config text = config.text();
  const auto type = text.get<std::string>("model_type");
  const auto family = by_model_type.find(type);
  if (family == by_model_type.end()) {
    std::vector<std::string> known;
    known.reserve(by_model_type.size());
    for (const auto& entry : by_model_type) known.push_back(entry.first);
    throw Error("{} is \"{}\", but the supported families are {}", text.where("model_type"), type, format_list(known))
        .with_hint("a family is one short file: see docs/adding-a-family.md.");
  }
  Blueprint blueprint = family->second(text);
  blueprint.graph.family = type;
  blueprint.graph.check_structure();
  return blueprint;
}

}  // namespace hexlm
