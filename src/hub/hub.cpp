#include "hub/hub.hpp"
#include "formats/pooling.hpp"

#include "formats/weight_files.hpp"
#include "hub/remote.hpp"

namespace hexlm {
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";

// The tokenizer comes last, so that in the cache it stands for all of them.
constexpr auto kTextFiles = std::to_array<const char*>(
    {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
     "chat_template.json", "preprocessor_config.json", "processor_config.json", kTokenizerFile});

struct HubId {
  std::string repository;
  std::string revision;
};

bool is_hub_name(std::string_view name) {
  return !name.empty() && name.size() <= 96 && url_encode(name) == name && name.front() != '.' && name.front() != '-' &&
         name.back() != '.' && name.find('~') == std::string_view::npos && name.find("--") == std::string_view::npos;
}

std::optional<HubId> parse_hub_id(std::string_view text) {
  const size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_hub_name(repository.substr(0, slash)) ||
      !is_hub_name(repository.substr(slash + 1)) || !stays_inside(revision)) {
    return std::nullopt;
  }
  return HubId{std::string(repository), std::string(revision)};
}

/// Calls `obtain` on each file that is needed, small ones first. It reads some of them in `folder`, to learn which
/// weights to ask for and whether they are worth the download.
void for_each_needed(const std::vector<std::string>& files, HubFiles wanted, const std::string& model,
                     const fs::path& folder, const std::function<void(const std::string&)>& obtain) {
  const bool adapter = holds_adapter(files);
  std::vector<std::string> weights = {kAdapterWeights};
  if (wanted == HubFiles::All && adapter) require_adapter_weights(files, model);
  if (wanted == HubFiles::All && !adapter) weights = choose_weight_files(files, model);

  const std::string config = adapter ? kAdapterConfig : "config.json";
  const bool tokenizer_alone = wanted == HubFiles::Text && !is_among(files, config) && is_among(files, kTokenizerFile);
  if (!tokenizer_alone) obtain(config);
  if (is_among(files, kModulesFile)) {
    obtain(kModulesFile);
    if (const std::optional<std::string> pooling = pooling_file(folder)) obtain(*pooling);
  }
  if (wanted == HubFiles::Config) return;
  if (wanted == HubFiles::All && !adapter) refuse_quantized(Config::load(folder / config));

  for (const char* file : kTextFiles) {
    if (is_among(files, file)) obtain(file);
  }
  if (wanted == HubFiles::Text) return;

  if (weights.front() == kShardIndex) {
    obtain(kShardIndex);
    weights = shard_names(Config::load(folder / kShardIndex));
  }
  for (const std::string& file : weights) obtain(file);
}

/// Throws unless the cache alone has all that is wanted.
Snapshot cached_snapshot(const HubId& id, HubFiles wanted, const HubCache& cache) {
  const std::optional<std::string> commit = cache.commit_of(id.revision);
  if (!commit) throw Error("the cache has no copy of {}", id.repository);
  const fs::path folder = cache.snapshot(*commit);
  const std::vector<std::string> files = cache.files_of(*commit);
  const std::string copy = "the cached copy of " + id.repository;
  const auto require = [&](const std::string& file) {
    if (!fs::exists(folder / file)) throw Error("{} lacks {}", copy, file);
    if (cache.is_damaged(*commit, file)) throw Error("in {}, {} is damaged: its hash is not the hub's", copy, file);
  };
  for_each_needed(files, wanted, copy, folder, require);
  // An adapter may leave the tokenizer to its base.
  if (wanted != HubFiles::Config && !holds_adapter(files) && !cache.is_marked_absent(*commit, kTokenizerFile)) {
    require(kTokenizerFile);
  }
  return {folder, *commit};
}

std::optional<Snapshot> cached_snapshot_if_whole(const HubId& id, HubFiles wanted, const HubCache& cache) try {
  return cached_snapshot(id, wanted, cache);
} catch (const Error&) {
  return std::nullopt;
}

Snapshot fetch_snapshot(const HubId& id, HubFiles wanted, const HubSettings& settings, Reporter& reporter) {
  const HubCache cache(settings.cache, id.repository);
  if (settings.offline) {
    try {
      return cached_snapshot(id, wanted, cache);
    } catch (const Error& error) {
      throw error.with_hint("HF_HUB_OFFLINE is set: unset it to download, or point HF_HOME at the right cache.");
    }
  }

  HubRemote remote(settings, id.repository, reporter);
  HubListing listing;
  const std::optional<Snapshot> cached = cached_snapshot_if_whole(id, wanted, cache);
  try {
    listing = remote.list(id.revision, /*persist=*/!cached);
  } catch (const Error& error) {
    if (!cached || error.kind() == ErrorKind::Cancelled) throw;
    reporter.note(fmt::format("{}; using the cached copy of {}", error.what(), id.repository));
    return *cached;
  }

  const fs::path folder = cache.snapshot(listing.commit);
  for_each_needed(listing.files, wanted, id.repository, folder, [&](const std::string& file) {
    if (!is_among(listing.files, file)) throw Error("{} has no {}", id.repository, file);
    if (cache.is_damaged(listing.commit, file)) {
      reporter.note(fmt::format("the cached {} is damaged: its hash is not the hub's; downloading it again", file));
      fs::remove(fs::canonical(folder / file));
    }
    if (!fs::exists(folder / file)) remote.download(listing.commit, file, cache);
  });
  for (const char* file : kTextFiles) {
    if (!is_among(listing.files, file)) cache.mark_absent(listing.commit, file);
  }
  // Last, so that an update that is cut short leaves the older, whole snapshot in use.
  cache.remember_commit(id.revision, listing.commit);
  return {folder, listing.commit};
}

}  // namespace

bool looks_like_hub_id(std::string_view text) {
  // "models/qwen.mllm" is a file that is not there.
  return parse_hub_id(text) && !text.ends_with(".mllm") && !text.ends_with(".safetensors") && !text.ends_with(".gguf");
}

Snapshot fetch_model(std::string_view id, HubFiles files, Reporter& reporter) {
  const std::optional<HubId> parsed = parse_hub_id(id);
  if (!parsed) throw Error("{} is not a hub id", id).with_hint("write owner/name, or owner/name@revision.");
  const HubSettings settings = HubSettings::from_environment();
  try {
    return fetch_snapshot(*parsed, files, settings, reporter);
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot use {} in the download cache: {}", error.path1().string(), error.code().message())
        .with_hint("set HF_HOME or HF_HUB_CACHE to a folder that is writable and has room.");
  }
}

}  // namespace hexlm
