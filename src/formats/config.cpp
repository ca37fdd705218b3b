#include "formats/config.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"

namespace hexlm {
namespace {

std::string excerpt_of(const Json& value) {
  constexpr size_t kMost = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kMost ? text.substr(0, kMost) + "..." : text;
}

[[noreturn]] void fail_wrong_type(const Json& value, const std::string& place, std::string_view wanted) {
  throw Error("{} is {}, but must be {}", place, excerpt_of(value), wanted);
}

template <class T>
T setting_as(const Json& value, const std::string& place) {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) fail_wrong_type(value, place, "true or false");
    return value.get<bool>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!value.is_string()) fail_wrong_type(value, place, "a string");
    return value.get<std::string>();
  } else if constexpr (std::is_arithmetic_v<T>) {
    if (!value.is_number()) fail_wrong_type(value, place, std::is_integral_v<T> ? "a whole number" : "a number");
    const auto number = value.get<double>();
    if (std::is_integral_v<T> && number != std::floor(number)) fail_wrong_type(value, place, "a whole number");
    // The largest int64_t rounds up as a double, so that bound itself is out of range.
    const auto most = static_cast<double>(std::numeric_limits<T>::max());
    if (std::abs(number) > most || (std::is_same_v<T, int64_t> && number == most)) {
      throw Error("{} is {}, which is out of range", place, excerpt_of(value));
    }
    return value.get<T>();
  } else {
    using Item = typename T::value_type;
    if (!value.is_array()) return T{setting_as<Item>(value, place)};
    T items;
    for (const Json& item : value) items.push_back(setting_as<Item>(item, fmt::format("{}[{}]", place, items.size())));
    return items;
  }
}

bool describes_the_saving(std::string_view key) {
  constexpr auto kKeys = std::to_array<std::string_view>({"dtype", "torch_dtype", "transformers_version", "use_cache"});
  return key.starts_with('_') || std::ranges::find(kKeys, key) != kKeys.end();
}

void list_differences(const Config& ours, const Config& theirs, const std::string& prefix,
                      std::vector<std::string>& lines) {
  for (const std::string& key : ours.keys()) {
    if (describes_the_saving(key) || key == "text_config" || !(theirs.has(key) || theirs.is_null(key))) continue;
    const Json& our_value = ours.json(key);
    const Json& their_value = theirs.json(key);
    if (our_value.is_object() && their_value.is_object()) {
      list_differences(ours.child(key), theirs.child(key), prefix + key + ".", lines);
    } else if (our_value != their_value) {
      lines.push_back(fmt::format("{}{} is {} in {} but {} in {}", prefix, key, excerpt_of(our_value), ours.source(),
                                  excerpt_of(their_value), theirs.source()));
    }
  }
}

}  // namespace

Config::Config() : Config(Json::object(), "config.json") {}

Config::Config(Json document, std::string source) : source_(std::move(source)) {
  if (!document.is_object()) fail_wrong_type(document, source_, "a JSON object");
  layers_.push_back({std::make_shared<const Json>(std::move(document)), ""});
}

Config Config::load(const fs::path& path) { return {read_json(path), path.string()}; }

Config Config::parse(std::string_view text, std::string source) {
  Json document = parse_json(text, source);
  return {std::move(document), std::move(source)};
}

const Config::Layer& Config::layer_of(std::string_view key) const {
  const auto found = std::find_if(layers_.begin(), layers_.end(), [name = std::string(key)](const Layer& layer) {
    return layer.object->contains(name);
  });
  return found == layers_.end() ? layers_.front() : *found;
}

const Json& Config::json(std::string_view key) const {
  static const Json absent;
  const Json& object = *layer_of(key).object;
  const auto found = object.find(std::string(key));
  return found == object.end() ? absent : *found;
}

bool Config::empty() const { return layers_.front().object->empty(); }

bool Config::has(std::string_view key) const { return !json(key).is_null(); }

bool Config::is_null(std::string_view key) const {
  return !has(key) && layer_of(key).object->contains(std::string(key));
}

std::vector<std::string> Config::keys() const {
  std::set<std::string> names;
  for (const Layer& layer : layers_) {
    for (const auto& item : layer.object->items()) names.insert(item.key());
  }
  return {names.begin(), names.end()};
}

template <class T>
T Config::get(std::string_view key) const {
  if (!has(key)) throw Error("{} is {}", where(key), is_null(key) ? "null, but needs a value" : "missing");
  return setting_as<T>(json(key), where(key));
}

template bool Config::get(std::string_view) const;
template int Config::get(std::string_view) const;
template int64_t Config::get(std::string_view) const;
template float Config::get(std::string_view) const;
template double Config::get(std::string_view) const;
template std::string Config::get(std::string_view) const;
template std::vector<int> Config::get(std::string_view) const;
template std::vector<float> Config::get(std::string_view) const;
template std::vector<std::string> Config::get(std::string_view) const;

Config Config::child(std::string_view key) const {
  if (!has(key)) throw Error("{} is missing", where(key));
  const Json& value = json(key);
  if (!value.is_object()) fail_wrong_type(value, where(key), "an object");
  const Layer& layer = layer_of(key);
  Config result = *this;
  result.layers_ = {{{layer.object, &value}, fmt::format("{}{}.", layer.prefix, key)}};
  return result;
}

Config Config::text() const {
  if (!has("text_config")) return *this;
  Config result = child("text_config");
  result.layers_.insert(result.layers_.end(), layers_.begin(), layers_.end());
  return result;
}

Config Config::with(const std::string& key, const Json& value) const {
  Config result = *this;
  for (Layer& layer : result.layers_) {
    Json object = *layer.object;
    object[key] = value;
    const auto nested = object.find("text_config");
    if (nested != object.end() && nested->is_object()) (*nested)[key] = value;
    layer.object = std::make_shared<const Json>(std::move(object));
  }
  return result;
}

std::string Config::where(std::string_view key) const {
  return fmt::format("{}: {}{}", source_, layer_of(key).prefix, key);
}

std::vector<std::string> config_differences(const Config& ours, const Config& theirs) {
  std::vector<std::string> lines;
  list_differences(ours.text(), theirs.text(), "", lines);
  return lines;
}

}  // namespace hexlm
