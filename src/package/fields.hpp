#pragma once

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "package/documents.hpp"

// How records become JSON. A field that has its default is left out, so a document names only what it uses, and a
// reader can refuse every name that it does not know.
namespace hexlm {

[[noreturn]] inline void refuse_unknown(std::string_view name) {
  throw Error("it needs \"{}\", which this version of hexlm does not know", name).with_hint("update hexlm.");
}

template <class T>
concept Record = requires {
  T::kKeys;
};

template <class T, class Visit>
void for_each_field(T& record, const Visit& visit) {
  std::string_view keys = T::kKeys;
  [[maybe_unused]] const auto next_key = [&] {
    const std::string_view key = keys.substr(0, keys.find(','));
    keys.remove_prefix(std::min(keys.size(), key.size() + std::size(", ") - 1));
    return std::string(key);
  };
  std::apply([&](auto&... fields) { (visit(next_key(), fields), ...); }, record.fields());
}

template <Record T>
Json all_fields(const T& record) {
  Json json = Json::object();
  for_each_field(record, [&](const std::string& key, const auto& field) { json[key] = field; });
  return json;
}

template <Record T>
void to_json(Json& json, const T& record) {
  static const Json defaults = all_fields(T{});
  json = all_fields(record);
  for (const auto& usual : defaults.items()) {
    if (json.at(usual.key()) == usual.value()) json.erase(usual.key());
  }
}

template <Record T>
void from_json(const Json& json, T& record) {
  const auto& object = json.get_ref<const Json::object_t&>();
  static const Json defaults = all_fields(T{});
  for (const auto& entry : object) {
    if (!defaults.contains(entry.first)) refuse_unknown(entry.first);
  }
  for_each_field(record, [&](const std::string& key, auto& field) {
    if (object.contains(key)) object.at(key).get_to(field);
  });
}

/// A tagged union is its alternative's fields, and the alternative's name under "kind".
template <class... Kinds>
void to_json(Json& json, const std::variant<Kinds...>& value) {
  std::visit([&](const auto& known) { (json = known)["kind"] = std::string(known.kName); }, value);
}

template <class... Kinds>
void from_json(const Json& json, std::variant<Kinds...>& value) {
  const auto name = json.at("kind").get<std::string>();
  Json fields = json;
  fields.erase("kind");
  if (!((name == Kinds::kName && (value = fields.get<Kinds>(), true)) || ...)) refuse_unknown(name);
}

/// An enum is its name. nlohmann's own macro would read an unknown name as the first value.
#define HEXLM_ENUM_BY_NAME(Enum)                                                                            \
  inline void to_json(Json& json, Enum value) { json = std::string(name_of(value)); }                       \
  inline void from_json(const Json& json, Enum& value) try { /* NOLINT(bugprone-macro-parentheses) */       \
    for (value = {}; name_of(value) != json.get<std::string>();) value = Enum(static_cast<int>(value) + 1); \
  } catch (const std::out_of_range& /*past_the_last_name*/) {                                               \
    refuse_unknown(json.get<std::string>());                                                                \
  }

HEXLM_ENUM_BY_NAME(WeightFormat)
HEXLM_ENUM_BY_NAME(Nonlinearity)
HEXLM_ENUM_BY_NAME(Routing)
HEXLM_ENUM_BY_NAME(Filter)
HEXLM_ENUM_BY_NAME(Role)
HEXLM_ENUM_BY_NAME(HtpOp)

inline void to_json(Json& json, const Range& range) { json = range.empty() ? Json() : Json{range.low, range.high}; }
inline void from_json(const Json& json, Range& range) {
  range = json.is_null() ? Range{} : Range{json.at(0), json.at(1)};
}

inline void to_json(Json& json, const Encoding& encoding) {
  json = encoding.is_fp16 ? Json("fp16") : Json{encoding.bits, encoding.scale, encoding.zero};
}
inline void from_json(const Json& json, Encoding& encoding) {
  if (json.is_string() && json != "fp16") refuse_unknown(json.get<std::string>());
  encoding = json.is_string() ? kFp16Encoding : Encoding{json.at(0), json.at(1), json.at(2)};
}

// Other programs read the manifest, so it has all its keys. It may gain more: what matters is in `needs`.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileRecord, bytes, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Provenance, model, revision, base, config, recipe, method, calibration, incoherent,
                                   came_quantized)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, source, files, in_deliveries, needs)

}  // namespace hexlm
