#pragma once

#include <optional>

#include "formats/config.hpp"

// An embedder's config.json is that of a chat model. The files of sentence-transformers beside it tell them apart.
namespace hexlm {

inline constexpr const char* kModulesFile = "modules.json";

/// The key that `with_pooling_of` sets for an embedder.
inline constexpr const char* kPoolsLastToken = "pools_last_token";

/// Within the folder. Nothing unless its modules pool.
std::optional<std::string> pooling_file(const fs::path& folder);

/// Marks the config if the folder is an embedder's. Throws if that does more than pool the last token and normalize.
Config with_pooling_of(const fs::path& folder, const Config& config);

inline Config load_model_config(const fs::path& folder) {
  return with_pooling_of(folder, Config::load(folder / "config.json"));
}

}  // namespace hexlm
