#include "formats/pooling.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

std::vector<Config> modules_in(const fs::path& folder) {
  const fs::path path = folder / kModulesFile;
  std::vector<Config> modules;
  for (const Json& entry : fs::exists(path) ? read_json(path) : Json::array())
    modules.push_back(Config::parse(entry.dump(), path.string()));
  return modules;
}

std::vector<std::string> pooling_modes(const Config& pooling) {
  auto modes = pooling.get<std::vector<std::string>>("pooling_mode", {});
  for (const std::string& key : pooling.keys()) {
    constexpr std::string_view kSwitch = "pooling_mode_";
    if (key.starts_with(kSwitch) && pooling.get(key, false)) modes.push_back(key.substr(kSwitch.size()));
  }
  return modes;
}

}  // namespace

std::optional<std::string> pooling_file(const fs::path& folder) {
  for (const Config& module : modules_in(folder)) {
    if (module.get<std::string>("type").ends_with(".Pooling"))
      return fs::path(module.get<std::string>("path")).filename() / "config.json";
  }
  return std::nullopt;
}

Config with_pooling_of(const fs::path& folder, const Config& config) {
  const std::optional<std::string> file = pooling_file(folder);
  if (!file) return config;
  for (const Config& module : modules_in(folder)) {
    const auto type = module.get<std::string>("type");
    if (!type.ends_with(".Transformer") && !type.ends_with(".Pooling") && !type.ends_with(".Normalize"))
      throw Error("{} has the module {}, but an embedder may only pool and normalize", module.source(), type);
  }
  const Config pooling = Config::load(folder / *file);
  if (const std::vector modes = pooling_modes(pooling); modes != std::vector<std::string>{"lasttoken"}) {
    throw Error("{} pools by {}, but only lasttoken is supported", pooling.source(),
                modes.empty() ? "nothing" : format_list(modes))
        .with_hint("take an embedder that is built on a decoder, such as Qwen3-Embedding.");
  }
  return config.with(kPoolsLastToken, true);
}

}  // namespace hexlm
