#include "toolchain/source.hpp"
#include "formats/pooling.hpp"

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "formats/lora/lora.hpp"
#include "formats/mllm/mllm.hpp"
#include "formats/weight_files.hpp"
#include "models/families.hpp"
#include "package/manifest.hpp"

namespace hexlm {
namespace {

std::string lasting_name(const std::string& name) { return fs::exists(name) ? fs::canonical(name).string() : name; }

void require_supported(const Config& config) {
  refuse_quantized(config);
  describe_model(config);
  describe_tower(config);
}

/// A Trainer saves into folders named checkpoint-STEP.
void refuse_trainer_output(const fs::path& folder) {
  if (!fs::is_directory(folder) || fs::exists(folder / "config.json") || fs::exists(folder / kAdapterConfig)) return;
  std::vector<std::string> saved = files_in(folder);
  std::erase_if(saved, [&](const std::string& name) {
    return !name.starts_with("checkpoint-") || !fs::is_directory(folder / name);
  });
  if (saved.empty()) return;
  const std::string last =
      std::ranges::max(saved, {}, [](const std::string& name) { return std::pair(name.size(), name); });
  throw Error("{} is no model, but holds the checkpoints of a training run", folder.string())
      .with_hint("name one of them; the last is {}", (folder / last).string());
}

[[noreturn]] void refuse_file(const fs::path& path) {
  const std::string name = path.string();
  if (path.extension() == ".gguf") {
    throw Error("{} is a GGUF file, which hexlm does not read", name)
        .with_hint("name the checkpoint that it was made from.");
  }
  if (!may_be_context_binary(path)) {
    throw Error("{} is one file of a model, which needs the others too", name)
        .with_hint("name its folder: {}", path.has_parent_path() ? path.parent_path().string() : ".");
  }
  throw Error(
      "{} is neither a model's folder nor an .mllm file. If it is a QNN context binary, it cannot run alone: it "
      "has no tokenizer or embeddings, and does not say how to feed its graphs",
      name)
      .with_hint("`hexlm inspect {}` explains it. To run the model, give `hexlm compile` its checkpoint or .mllm file.",
                 name);
}

}  // namespace

bool may_be_context_binary(const fs::path& file) {
  const fs::path extension = file.extension();
  return extension != ".safetensors" && extension != ".json" && extension != ".gguf" &&
         file.filename() != "pytorch_model.bin" && !is_mllm(file);
}

Source::Source(SourceOptions options, Reporter& reporter) : options_(std::move(options)), reporter_(reporter) {
  const fs::path path = options_.model;
  std::error_code ignored;
  if (!fs::exists(path, ignored) && (!looks_like_hub_id(options_.model) || path.extension() == ".mllm")) {
    throw Error("{} is no file or folder, and no hub id of the form owner/name", options_.model);
  }
  if (fs::is_regular_file(path, ignored)) {
    is_mllm_ = is_mllm(path);
    if (!is_mllm_) refuse_file(path);
  }
  if (Package::is_at(path) || fs::exists(path / kEmbeddingsFile, ignored)) package_.emplace(path);
  if (!package_ && fs::exists(path / kJournalFolder, ignored)) {
    throw Error("{} is a package that was never finished", options_.model)
        .with_hint("run the command that began it again, and it goes on from there.");
  }
  if (package_ && !options_.base.empty()) {
    throw Error("--base goes only with a LoRA adapter, but {} is a package", options_.model)
        .with_kind(ErrorKind::Usage);
  }
  if (!is_mllm_ && !(options_.config.empty() && options_.tokenizer.empty() && options_.like.empty())) {
    throw Error("-c, -t and --like go only with an .mllm file, but {} is none", options_.model)
        .with_kind(ErrorKind::Usage);
  }
}

std::string Source::name() const { return lasting_name(options_.model); }

Provenance Source::provenance() const {
  return {name(), revision_, lasting_name(options_.base), lasting_name(options_.config)};
}

fs::path Source::folder(HubFiles files) {
  if (files != HubFiles::Text || !fs::exists(fs::path(options_.model) / "tokenizer.json"))
    refuse_trainer_output(options_.model);
  if (fs::exists(options_.model)) return options_.model;
  const Snapshot snapshot = fetch_model(options_.model, files, reporter_);
  revision_ = snapshot.revision;
  return snapshot.folder;
}

bool Source::adapts() { return !is_mllm_ && is_adapter(folder(HubFiles::Config)); }

Source Source::base() {
  if (!options_.base.empty()) return {{.model = options_.base}, reporter_};
  const std::string named = adapter_base(folder(HubFiles::Config));
  if (!fs::exists(named) && !looks_like_hub_id(named)) {
    throw Error("the adapter {} was trained on {}, which is not here", options_.model, named)
        .with_hint("name its base model with --base.");
  }
  return {{.model = named}, reporter_};
}

fs::path Source::companion(const std::string& given, const char* name, std::string_view option) {
  if (!given.empty()) return given;
  fs::path beside = fs::path(options_.model).parent_path() / name;
  if (fs::exists(beside)) return beside;
  if (!options_.like.empty()) return Source({.model = options_.like}, reporter_).folder(HubFiles::Text) / name;
  throw Error("{} needs its model's {}, and there is none beside it", options_.model, name)
      .with_hint("add {} {}, or --like HUB_ID.", option, name)
      .with_kind(ErrorKind::Usage);
}

Checkpoint Source::open_mllm_file() {
  const Config own = config();
  if (!options_.like.empty()) {
    const fs::path other = Source({.model = options_.like}, reporter_).folder(HubFiles::Text) / "config.json";
    if (fs::exists(other)) {
      for (const std::string& difference : config_differences(own, Config::load(other))) reporter_.note(difference);
    }
  }
  return open_mllm(options_.model, own);
}

Checkpoint Source::checkpoint() {
  if (package_)
    throw Error("{} is a package, which is already quantized", options_.model)
        .with_hint("name the checkpoint that it was made from: {}", recall_origin(package_->manifest()).model);
  if (!adapts() && !options_.base.empty()) {
    throw Error("--base goes only with a LoRA adapter, but {} is none", options_.model).with_kind(ErrorKind::Usage);
  }
  if (is_mllm_) return open_mllm_file();
  if (!adapts()) {
    if (!fs::exists(options_.model)) require_supported(config());
    return open_checkpoint(folder(HubFiles::All));
  }
  require_mergeable_adapter(folder(HubFiles::Config));
  Source whole = base();
  if (whole.adapts()) {
    throw Error("the base of {} is {}, which is an adapter itself", options_.model, whole.options_.model)
        .with_hint("name a whole model with --base.");
  }
  const Checkpoint unmerged = whole.checkpoint();
  return merge_adapter(unmerged, folder(HubFiles::All));
}

Config Source::config() {
  if (is_mllm_) return Config::load(companion(options_.config, "config.json", "-c"));
  const fs::path own = folder(HubFiles::Config);
  if (!is_adapter(own)) return load_model_config(own);
  Source whole = base();
  const bool is_plain = whole.package() == nullptr && !whole.adapts();
  return is_plain ? with_pooling_of(own, whole.config()) : checkpoint().config();  // which then says what is wrong
}

Config Source::final_config() {
  if (fs::exists(options_.model) || adapts()) return checkpoint().config();
  Config own = config();
  require_supported(own);
  return own;
}

TextCodec Source::codec() {
  TextCodec codec = own_codec();
  codec.add_user_tokens(options_.user_tokens);
  return codec;
}

TextCodec Source::own_codec() {
  if (package_) return package_->codec();
  if (is_mllm_) {
    const fs::path tokenizer = companion(options_.tokenizer, "tokenizer.json", "-t");
    const fs::path settings = options_.like.empty()
                                  ? fs::absolute(tokenizer).parent_path()
                                  : Source({.model = options_.like}, reporter_).folder(HubFiles::Text);
    TextCodec codec = TextCodec::load(tokenizer, settings);
    if (!options_.config.empty())
      codec.add_stop_tokens(Config::load(options_.config).text().get<Tokens>("eos_token_id", {}));
    return codec;
  }
  const fs::path own = folder(HubFiles::Text);
  if (!is_adapter(own)) return TextCodec::load(own);
  // An adapter has a tokenizer or a template of its own only if its training saved one.
  const fs::path of_base = base().folder(HubFiles::Text);
  const TextCodec inherited = TextCodec::load(of_base);
  TextCodec codec = fs::exists(own / "tokenizer.json") ? TextCodec::load(own) : inherited;
  codec.add_stop_tokens(inherited.stop_tokens());
  codec.take_settings_of(of_base);
  codec.take_settings_of(own);
  return codec;
}

Config Source::processor_config() {
  if (!is_mllm_) {
    const Config own = find_processor_config(folder(HubFiles::Text));
    return own.empty() && adapts() ? base().processor_config() : own;
  }
  if (!options_.like.empty()) return Source({.model = options_.like}, reporter_).processor_config();
  return find_processor_config(fs::absolute(companion(options_.config, "config.json", "-c")).parent_path());
}

std::optional<ImageSettings> Source::image_settings() {
  if (package_) return package_->has_vision() ? std::optional(package_->image_settings()) : std::nullopt;
  const std::optional<TowerBlueprint> tower = describe_tower(config());
  const auto note_once = [&](const std::string& message) {
    if (!std::exchange(has_noted_images_, true)) reporter_.note(message);
  };
  if (!tower && config().has("vision_config")) {
    note_once(fmt::format("the vision tower of a \"{}\" model is not supported, so only its text model is used",
                          config().get<std::string>("model_type", "")));
  }
  if (!tower) return std::nullopt;
  const Config processor = processor_config();
  if (processor.empty()) {
    note_once(
        fmt::format("no preprocessor_config.json of {} was found, so images are sized and normalized by "
                    "transformers' defaults{}",
                    options_.model, is_mllm_ ? "; put it beside the config, or add --like" : ""));
  }
  return tower->images.read(processor);
}

ImageSettings Source::require_vision() {
  if (const auto settings = image_settings()) return *settings;
  refuse_images(options_.model);
}

}  // namespace hexlm
