#include "quant/recipe.hpp"

#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

const std::vector<Recipe>& built_in_recipes() {
  static const std::vector<Recipe> recipes = {{"w4a16", WeightFormat::Lpbq16}, {"w8a16", WeightFormat::Int8}};
  return recipes;
}

std::string built_in_names() {
  std::vector<std::string> names;
  for (const Recipe& recipe : built_in_recipes()) names.push_back(recipe.name);
  return format_list(names);
}

std::string text_at(const OrderedJson& value, std::string_view key) {
  if (!value.is_string()) throw Error("\"{}\" is {}, but must be a string", key, value.dump());
  return value;
}

Recipe parse_recipe(const OrderedJson& json) {
  if (!json.is_object()) throw Error("a recipe must be a JSON object");
  const std::string base = json.contains("base") ? text_at(json["base"], "base") : "w4a16";
  const auto found = std::ranges::find(built_in_recipes(), base, &Recipe::name);
  if (found == built_in_recipes().end())
    throw Error("\"base\" is \"{}\", but the recipes are {}", base, built_in_names());
  Recipe recipe = *found;
  for (const auto& item : json.items()) {
    if (item.key() == "weights") {
      recipe.weights = weight_format_named(text_at(item.value(), item.key()));
    } else if (item.key() == "overrides") {
      if (!item.value().is_object()) throw Error("\"overrides\" must be an object of patterns and formats");
      for (const auto& entry : item.value().items()) {
        recipe.overrides.push_back({entry.key(), weight_format_named(text_at(entry.value(), entry.key()))});
      }
    } else if (item.key() != "base") {
      throw Error("a recipe has no key \"{}\"; it has base, weights and overrides", item.key());
    }
  }
  return recipe;
}

/// "v_proj" matches as "*v_proj*" does.
bool matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(("*" + pattern + "*").c_str(), name.c_str(), 0) == 0;
}

}  // namespace

Recipe Recipe::named(const std::string& name_or_path) {
  const auto found = std::ranges::find(built_in_recipes(), name_or_path, &Recipe::name);
  if (found != built_in_recipes().end()) return *found;
  if (!fs::exists(name_or_path)) {
    throw Error("\"{}\" is neither a file nor one of the recipes {}", name_or_path, built_in_names())
        .with_kind(ErrorKind::Usage);
  }
  const OrderedJson json = read_ordered_json(name_or_path);
  try {
    Recipe recipe = parse_recipe(json);
    recipe.name = json.dump();
    return recipe;
  } catch (const Error& error) {
    throw error.within(name_or_path);
  }
}

std::vector<WeightFormat> Recipe::formats(const Graph& graph) const {
  std::vector<WeightFormat> chosen(graph.weights.size(), weights);
  const auto protect = [&](const Node& node) {
    if (weights != WeightFormat::Float) chosen[weights_of(node.op).front()] = WeightFormat::Int8;
  };
  for (const Node& node : graph.nodes) {
    if (node.as<Embed>() != nullptr || (node.as<Linear>() != nullptr && node.layer == graph.layers())) protect(node);
    if (node.as<Experts>() != nullptr) protect(graph.nodes[node.inputs[1]]);
  }
  std::vector<std::string> matrices;
  for (const Weight& weight : graph.weights) {
    if (weight.rows > 1) matrices.push_back(weight.name);
  }
  for (const Override& entry : overrides) {
    if (std::ranges::none_of(matrices, [&](const std::string& matrix) { return matches(entry.pattern, matrix); })) {
      throw Error("the recipe's override \"{}\" matches no matrix; the nearest names are {}", entry.pattern,
                  format_list(nearest_names(entry.pattern, matrices, 3)));
    }
  }
  for (size_t id = 0; id < chosen.size(); ++id) {
    const Weight& weight = graph.weights[id];
    for (const Override& entry : overrides) {
      if (matches(entry.pattern, weight.name)) chosen[id] = entry.format;
    }
    if (weight.rows == 1 || weight.format != WeightFormat::Float) chosen[id] = weight.format;
  }
  return chosen;
}

}  // namespace hexlm
