#pragma once

#include <optional>

#include "formats/checkpoint.hpp"
#include "hub/hub.hpp"
#include "package/package.hpp"

namespace hexlm {

/// What the command line calls MODEL, and the files that some kinds need beside them.
struct SourceOptions {
  std::string model;                     // a hub id, a checkpoint, a LoRA adapter, a package or an .mllm file
  std::string base;                      // of an adapter, in place of the one that it names
  std::string config;                    // of an .mllm file; by default beside it, or from `like`
  std::string tokenizer;                 // likewise
  std::string like;                      // a hub id or a folder that lends an .mllm file its chat template
  std::vector<std::string> user_tokens;  // beside those that the model lists
};

/// A context binary has no documented magic number, so this is any file that is not known to be something else.
bool may_be_context_binary(const fs::path& file);

/// Finds a model's files, and downloads them as they are needed.
class Source {
 public:
  Source(SourceOptions options, Reporter& reporter);

  /// Null unless it is one.
  const Package* package() const { return package_ ? &*package_ : nullptr; }

  /// Not of a package. What its config shows to be unsupported is refused before any weights are downloaded.
  Checkpoint checkpoint();

  /// Not of a package. No weights are downloaded for it.
  Config config();

  /// That of `checkpoint()`. Weights are downloaded only for an adapter, whose tensors may change its base's config.
  Config final_config();

  /// Whether it is a LoRA adapter.
  bool adapts();

  /// Where its files are, once those have been downloaded.
  fs::path folder(HubFiles files);

  TextCodec codec();
  const std::vector<std::string>& user_tokens() const { return options_.user_tokens; }

  /// Nothing unless it is a vision-language model. No weights are downloaded for it.
  std::optional<ImageSettings> image_settings();
  /// The same, but it throws.
  ImageSettings require_vision();

  /// The hub id, or the absolute path.
  std::string name() const;

  /// Enough to open the same weights again, once their files have been fetched.
  Provenance provenance() const;

 private:
  Source base();
  fs::path companion(const std::string& given, const char* name, std::string_view option);
  Checkpoint open_mllm_file();
  TextCodec own_codec();
  Config processor_config();

  SourceOptions options_;
  Reporter& reporter_;
  bool is_mllm_ = false;
  bool has_noted_images_ = false;
  std::optional<Package> package_;
  std::string revision_;
};

}  // namespace hexlm
