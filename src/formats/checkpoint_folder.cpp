#include "base/error.hpp"
#include "base/strings.hpp"
#include "formats/checkpoint.hpp"
#include "formats/pooling.hpp"
#include "formats/safetensors.hpp"
#include "formats/weight_files.hpp"

namespace hexlm {
namespace {

Config config_in(const fs::path& folder, const std::vector<std::string>& files) {
  if (!is_among(files, "config.json")) {
    throw Error("{} has no config.json; it holds {}", folder.string(),
                files.empty() ? "nothing" : format_list(files, 6))
        .with_hint("give a folder as transformers' save_pretrained writes it.");
  }
  return load_model_config(folder);
}

void require_shards(const fs::path& folder, const std::vector<std::string>& shards) {
  std::vector<std::string> missing;
  std::error_code ignored;
  for (const std::string& shard : shards) {
    if (!fs::exists(folder / shard, ignored)) missing.push_back(shard);
  }
  if (!missing.empty()) {
    throw Error("{} lacks {} of its {} files of weights: {}", folder.string(), missing.size(), shards.size(),
                format_list(missing, 4))
        .with_hint("finish the download or the copy.");
  }
}

Checkpoint::Entries read_shards(const fs::path& folder, const std::vector<std::string>& shards) {
  require_shards(folder, shards);
  Checkpoint::Entries entries;
  for (const std::string& shard : shards) {
    for (auto& [name, tensor] : read_safetensors(folder / shard)) {
      if (!entries.emplace(name, Checkpoint::Entry::of(std::move(tensor))).second) {
        throw Error("{} holds {}, and so does an earlier shard", (folder / shard).string(), name)
            .with_hint("the shards come from different saves; save or download the model into an empty folder.");
      }
    }
  }
  return entries;
}

Checkpoint::Entries read_indexed(const fs::path& folder) {
  const Config index = Config::load(folder / kShardIndex);
  Checkpoint::Entries entries = read_shards(folder, shard_names(index));
  const Config places = index.child("weight_map");
  for (const std::string& name : places.keys()) {
    if (!entries.contains(name)) {
      throw Error("{} puts {} in {}, but no shard holds it", index.source(), name, places.get<std::string>(name))
          .with_hint("the shards come from different saves; save or download the model into an empty folder.");
    }
  }
  return entries;
}

}  // namespace

Checkpoint open_checkpoint(const fs::path& folder) {
  const std::vector<std::string> files = files_in(folder);
  Config config = config_in(folder, files);
  refuse_quantized(config);
  const std::vector<std::string> chosen = choose_weight_files(files, folder.string());
  return {folder, std::move(config),
          chosen.front() == kShardIndex ? read_indexed(folder) : read_shards(folder, chosen)};
}

}  // namespace hexlm
