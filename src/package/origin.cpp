#include "package/manifest.hpp"

#include <nlohmann/json.hpp>

#include "base/cache.hpp"
#include "base/json.hpp"

namespace hexlm {
namespace {

constexpr std::string_view kOrigin = "origin";

/// It stays the same when the package moves, or gets another build.
std::string key_of(const Manifest& manifest) {
  std::string key = manifest.source.model;
  for (const char* name : {kEmbeddingsFile, kWeightsFile}) {
    if (manifest.files.contains(name)) key += manifest.files.at(name).hash;
  }
  return key;
}

std::array<std::string*, 3> names_in(Provenance& source) { return {&source.model, &source.base, &source.config}; }

}  // namespace

std::string without_path(const std::string& name) {
  if (!name.starts_with('/')) return name;
  const fs::path path = name;
  return (path.has_filename() ? path : path.parent_path()).filename();
}

Provenance without_paths(Provenance source) {
  for (std::string* name : names_in(source)) *name = without_path(*name);
  return source;
}

void remember_origin(const Manifest& manifest, const Provenance& source) {
  const std::vector names = {source.model, source.base, source.config};
  if (std::ranges::any_of(names, [](const std::string& name) { return name != without_path(name); }))
    Cache().remember(kOrigin, key_of(manifest), format_json(names));
}

Provenance recall_origin(const Manifest& manifest) {
  Provenance source = manifest.source;
  const Json names = Json::parse(Cache().recall(kOrigin, key_of(manifest)).value_or(""), nullptr, false);
  const std::array places = names_in(source);
  for (size_t at = 0; names.is_array() && at < std::min(names.size(), places.size()); ++at) {
    if (names[at].is_string()) names[at].get_to(*places[at]);
  }
  return source;
}

}  // namespace hexlm
