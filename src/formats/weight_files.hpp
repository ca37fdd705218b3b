#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/config.hpp"

// Which of a model's files hold its weights. A folder and the hub follow the same rules.
namespace hexlm {

inline constexpr const char* kShardIndex = "model.safetensors.index.json";
inline constexpr const char* kAdapterConfig = "adapter_config.json";
inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";

/// In alphabetical order.
std::vector<std::string> files_in(const fs::path& folder);

bool is_among(const std::vector<std::string>& files, std::string_view name);

/// Either safetensors files, or just kShardIndex, which names them. Shards that `files` implies but lacks are
/// included. Throws if there is nothing to read, saying what `model` has instead.
std::vector<std::string> choose_weight_files(const std::vector<std::string>& files, std::string_view model);

/// The files that a shard index names, each once and in order. None lies outside the index's folder.
std::vector<std::string> shard_names(const Config& index);

/// Whether the files are a PEFT adapter's. Its config alone, left beside a merged model, does not make them so.
bool holds_adapter(const std::vector<std::string>& files);

/// Throws if `files`, which are an adapter's, lack kAdapterWeights.
void require_adapter_weights(const std::vector<std::string>& files, std::string_view adapter);

/// Throws if the config says that another tool has quantized the weights.
void refuse_quantized(const Config& config);

/// Whether `name`, appended to a folder, stays below that folder.
bool stays_inside(std::string_view name);

}  // namespace hexlm
