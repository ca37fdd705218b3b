#include "models/import.hpp"

#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

std::string usual_name(const std::string& name) {
  static constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"model.language_model.", "model."},
      {"model.text_model.", "model."},
      {"model.visual.", "visual."},
      {"language_model.model.", "model."},
      {"language_model.lm_head.", "lm_head."},
      {"embed_tokens.", "model.embed_tokens."},
      {"layers.", "model.layers."},
      {"norm.", "model.norm."},
      {"embedding_norm.", "model.embedding_norm."},
  };
  for (const auto& [saved, usual] : kPrefixes) {
    if (name.starts_with(saved)) return std::string(usual) + name.substr(saved.size());
  }
  return name;
}

/// Another part of the model, a reward head or a cached RoPE table leaves the graph's results as they are.
bool could_change_results(const std::string& name, const Blueprint& blueprint) {
  const auto is_under = [&](std::initializer_list<std::string_view> modules) {
    return std::ranges::any_of(modules, [&](std::string_view module) { return name.starts_with(module); });
  };
  const bool is_inside = blueprint.graph.takes(kPatches)
                             ? is_under({"visual.", "model.vision_model.", "model.connector."})
                             : is_under({"model.layers.", "model.embed_tokens.", "model.embed_tokens_per_layer.",
                                         "model.norm.", "model.embedding_norm.", "lm_head."});
  const auto holds_it = [&](const std::string& module) { return name.starts_with(module); };
  return is_inside && std::ranges::none_of(blueprint.unused_modules, holds_it) &&
         name.find(".rotary_") == std::string::npos && !name.ends_with(".position_ids");
}

/// "model.layers.3.mlp.up_proj.weight" is one of "model.layers.*.mlp.up_proj.weight".
std::string without_numbers(std::string_view name) {
  std::string pattern;
  for (size_t i = 0; i < name.size(); ++i) {
    const size_t end = std::min(name.find('.', i), name.size());
    const std::string_view part = name.substr(i, end - i);
    pattern += part.find_first_not_of("0123456789") == std::string_view::npos ? "*" : part;
    if (end < name.size()) pattern += '.';
    i = end;
  }
  return pattern;
}

/// "model.layers.3." or "visual.blocks.3." for any tensor of that layer, and nothing for the others.
std::string layer_prefix(const std::string& name) {
  const size_t number = without_numbers(name).find('*');
  return number == std::string::npos ? "" : name.substr(0, name.find('.', number) + 1);
}

/// Lists `some` of `all`, naming a whole group at once: the same tensor of every layer, or all of one layer.
std::string describe_by_group(std::set<std::string> some, const std::set<std::string>& all) {
  if (some.size() == all.size() && some.size() > 1) return fmt::format("all {} tensors", all.size());
  std::vector<std::string> parts;
  const auto take_whole_groups = [&](const auto& group_of, std::string_view suffix) {
    std::map<std::string, std::vector<std::string>> groups;
    for (const std::string& name : all) groups[group_of(name)].push_back(name);
    for (const auto& [group, members] : groups) {
      if (group.empty() || members.size() < 2 || !std::ranges::includes(some, members)) continue;
      parts.push_back(fmt::format("all {} tensors {}{}", members.size(), group, suffix));
      for (const std::string& member : members) some.erase(member);
    }
  };
  take_whole_groups(layer_prefix, "*");
  take_whole_groups(without_numbers, "");
  parts.insert(parts.end(), some.begin(), some.end());
  return format_list(parts, 8);
}

}  // namespace

TensorNames index_tensors(const Checkpoint& checkpoint) {
  TensorNames names;
  for (const std::string& saved : checkpoint.names()) {
    const auto [entry, is_new] = names.emplace(usual_name(saved), saved);
    if (!is_new) {
      throw Error("{} has both {} and {}, which name the same tensor", checkpoint.path().string(), entry->second,
                  saved);
    }
  }
  return names;
}

void check_tensors_match(const Blueprint& blueprint, const Checkpoint& checkpoint, const TensorNames& names) {
  std::set<std::string> needed;
  std::set<std::string> missing;
  for (const WeightSource& source : blueprint.sources) {
    if (source.tensor.empty()) continue;
    needed.insert(source.tensor);
    if (!names.contains(source.tensor)) missing.insert(source.tensor);
  }
  std::set<std::string> present;
  std::set<std::string> leftover;
  std::vector<std::string> unused;
  for (const auto& [name, saved] : names) {
    present.insert(name);
    if (needed.contains(name)) continue;
    unused.push_back(saved);
    if (could_change_results(name, blueprint)) leftover.insert(name);
  }

  const std::string place = checkpoint.path().string();
  const auto looks_visual = [](const std::string& name) { return name.find("vis") != std::string::npos; };
  if (blueprint.graph.takes(kPatches) && missing == needed && std::ranges::none_of(unused, looks_visual)) {
    throw Error("{} lacks all {} vision tensors, which a {} model needs: it holds only the text model", place,
                missing.size(), blueprint.graph.family)
        .with_hint("use a file with the whole model, such as the original checkpoint.");
  }
  if (!missing.empty()) {
    const Error error("{} lacks {}, which a {} model of this config needs; the nearest names found are {}", place,
                      describe_by_group(missing, needed), blueprint.graph.family,
                      format_list(nearest_names(*missing.begin(), unused.empty() ? checkpoint.names() : unused, 3)));
    if (missing == std::set<std::string>{"lm_head.weight"}) {
      throw error.with_hint("if the head is the embedding table, set tie_word_embeddings to true in config.json.");
    }
    throw error.with_hint("check that config.json belongs to these weights, and that the whole model was saved.");
  }
  if (!leftover.empty()) {
    throw Error("{} has {}, which a {} model of this config would ignore", place, describe_by_group(leftover, present),
                blueprint.graph.family)
        .with_hint("check model_type, num_hidden_layers and the bias settings in config.json.");
  }
}

}  // namespace hexlm
