#include "quant/recipe.hpp"

#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/json.hpp"
#include "base/strings.hpp"
#include "quant/passes/passes.hpp"

namespace hexlm {
namespace {

const std::vector<Recipe>& built_in_recipes() {
  static const std::vector<Recipe> recipes = {{"w4a16", WeightFormat::Lpbq16, {}, 0.065},
                                              {"w8a16", WeightFormat::Int8},
                                              {.base = "w8a8", .weights = WeightFormat::Int8, .activation_kl = 0.02}};
  return recipes;
}

std::string built_in_names() { return format_list(map_to_vector(built_in_recipes(), &Recipe::base)); }

std::string text_at(const OrderedJson& value, std::string_view key) {
  if (!value.is_string()) throw Error("\"{}\" is {}, but must be a string", key, value.dump());
  return value;
}

double amount_at(const OrderedJson& value, std::string_view key) {
  if (!value.is_number() || value < 0) throw Error("\"{}\" is {}, but must be a number from 0", key, value.dump());
  return value;
}

Recipe parse_recipe(const OrderedJson& json) {
  if (!json.is_object()) throw Error("a recipe must be a JSON object");
  const std::string base = json.contains("base") ? text_at(json["base"], "base") : "w4a16";
  const auto found = std::ranges::find(built_in_recipes(), base, &Recipe::base);
  if (found == built_in_recipes().end())
    throw Error("\"base\" is \"{}\", but the recipes are {}", base, built_in_names());
  Recipe recipe = *found;
  for (const auto& item : json.items()) {
    if (item.key() == "weights") {
      recipe.weights = weight_format_named(text_at(item.value(), item.key()));
    } else if (item.key() == "vision_weights") {
      recipe.vision_weights = weight_format_named(text_at(item.value(), item.key()));
    } else if (item.key() == "budget") {
      recipe.budget = amount_at(item.value(), item.key());
    } else if (item.key() == "activation_kl") {
      recipe.activation_kl = amount_at(item.value(), item.key());
    } else if (item.key() == "keep_16_bits") {
      if (!item.value().is_array()) throw Error("\"keep_16_bits\" must be a list of patterns");
      for (const OrderedJson& pattern : item.value()) recipe.keep_16_bits.push_back(text_at(pattern, item.key()));
    } else if (item.key() == "overrides") {
      if (!item.value().is_object()) throw Error("\"overrides\" must be an object of patterns and formats");
      for (const auto& entry : item.value().items()) {
        recipe.overrides.push_back({entry.key(), weight_format_named(text_at(entry.value(), entry.key()))});
      }
    } else if (item.key() != "base") {
      throw Error(
          "a recipe has no key \"{}\"; it has base, weights, vision_weights, overrides, budget, activation_kl and "
          "keep_16_bits",
          item.key());
    }
  }
  return recipe;
}

/// "v_proj" matches as "*v_proj*" does.
bool matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(("*" + pattern + "*").c_str(), name.c_str(), 0) == 0;
}

/// `free` are the 4-bit weights whose format nobody asked for by name.
void spend_budget(double budget, const Graph& graph, std::vector<WeightId> free, std::span<const double> sensitivities,
                  std::vector<WeightFormat>& formats) {
  const auto bytes_as = [&](WeightId id, WeightFormat format) {
    return static_cast<double>(TileLayout{graph.weights[id].rows, graph.weights[id].columns, block_of(format)}.bytes());
  };
  const auto growth = [&](WeightId id) { return bytes_as(id, WeightFormat::Int8) - bytes_as(id, formats[id]); };
  double left = 0;
  for (const WeightId id : free) left += budget * bytes_as(id, formats[id]);
  std::ranges::stable_sort(free, std::greater<>(), [&](WeightId id) { return sensitivities[id] / growth(id); });
  for (const WeightId id : free) {
    if (growth(id) > left || !(sensitivities[id] > 0)) continue;
    left -= growth(id);
    formats[id] = WeightFormat::Int8;
  }
}

}  // namespace

Recipe Recipe::named(const std::string& name_or_path) {
  const auto found = std::ranges::find(built_in_recipes(), name_or_path, &Recipe::base);
  if (found != built_in_recipes().end()) return *found;
  const bool is_inline = name_or_path.starts_with('{');
  if (!is_inline && !fs::exists(name_or_path)) {
    throw Error("\"{}\" is neither a file nor one of the recipes {}", name_or_path, built_in_names())
        .with_kind(ErrorKind::Usage);
  }
  const OrderedJson json = is_inline ? parse_ordered_json(name_or_path, "--recipe") : read_ordered_json(name_or_path);
  return within(is_inline ? "--recipe" : name_or_path, [&] { return parse_recipe(json); });
}

void Recipe::check_patterns(const Graph& text, const Graph* tower) const {
  std::vector<std::string> matrices;
  for (const Graph* graph : {&text, tower}) {
    for (const Weight& weight : graph == nullptr ? std::span<const Weight>() : graph->weights) {
      if (weight.rows > 1) matrices.push_back(weight.name);
    }
  }
  matrices.push_back(text.nodes[text.nodes.back().inputs[0]].name + kRotatedGain + ".weight");
  std::vector<std::string> patterns = keep_16_bits;
  for (const Override& entry : overrides) patterns.push_back(entry.pattern);
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(matrices, [&](const std::string& matrix) { return matches(pattern, matrix); })) {
      throw Error("the recipe's pattern \"{}\" matches no matrix; the nearest names are {}", pattern,
                  format_list(nearest_names(pattern, matrices, 3)));
    }
  }
}

void Recipe::set_formats(Graph& outline) const {
  const std::vector<WeightFormat> chosen = formats(outline);
  for (size_t id = 0; id < chosen.size(); ++id) outline.weights[id].format = chosen[id];
}

std::vector<WeightFormat> Recipe::formats(const Graph& graph, std::span<const double> sensitivities) const {
  const WeightFormat usual = graph.takes(kPatches) ? vision_weights : weights;
  std::vector<WeightFormat> chosen(graph.weights.size(), usual);
  const auto protect = [&](const Node& node) {
    if (usual != WeightFormat::Float) chosen[weights_of(node.op).front()] = WeightFormat::Int8;
  };
  for (const Node& node : graph.nodes) {
    if (node.is<Embed>() || node.is<LookUp>() || (node.is<Linear>() && node.layer == graph.layers())) protect(node);
    if (node.is<Experts>()) protect(graph.nodes[node.inputs[1]]);
    // They are tiny, and a decay's error grows with each token that it lasts.
    for (const ValueId gates : node.is<DeltaRule>() ? std::span(node.inputs).subspan(1) : std::span<const ValueId>()) {
      if (graph.nodes[gates].is<Linear>()) protect(graph.nodes[gates]);
    }
  }
  std::vector<WeightId> free;
  for (WeightId id = 0; id < std::ssize(chosen); ++id) {
    const Weight& weight = graph.weights[id];
    std::optional<WeightFormat> fixed;
    for (const Override& entry : overrides) {
      if (matches(entry.pattern, weight.name)) fixed = entry.format;
    }
    const bool embeds_patches = graph.takes(kPatches) && std::ranges::count(weights_of(graph.nodes[0].op), id) > 0;
    if (weight.rows == 1 || weight.format != WeightFormat::Float || embeds_patches) fixed = weight.format;
    chosen[id] = fixed.value_or(chosen[id]);
    if (!fixed && block_of(chosen[id]) != 0) free.push_back(id);
  }
  if (!sensitivities.empty()) spend_budget(budget, graph, free, sensitivities, chosen);
  return chosen;
}

bool Recipe::allows_8_bit_activations(const Weight& weight) const {
  return weight.format == WeightFormat::Int8 &&
         std::ranges::none_of(keep_16_bits, [&](const std::string& pattern) { return matches(pattern, weight.name); });
}

std::string Recipe::text() const {
  const Recipe usual = named(base);
  OrderedJson json;
  if (base != Recipe().base) json["base"] = base;
  if (weights != usual.weights) json["weights"] = name_of(weights);
  if (vision_weights != usual.vision_weights) json["vision_weights"] = name_of(vision_weights);
  if (budget != usual.budget) json["budget"] = budget;
  if (activation_kl != usual.activation_kl) json["activation_kl"] = activation_kl;
  if (!keep_16_bits.empty()) json["keep_16_bits"] = keep_16_bits;
  for (const auto& [pattern, format] : overrides) {
    if (json.contains("overrides")) json["overrides"].erase(pattern);  // the last that matches counts
    json["overrides"][pattern] = name_of(format);
  }
  return json.size() == json.count("base") ? base : json.dump();
}

std::string Recipe::option() const { return "--recipe " + shell_quoted(text()); }

}  // namespace hexlm
