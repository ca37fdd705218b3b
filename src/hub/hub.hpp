#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm {

/// Each includes those before it.
enum class HubFiles {
  Config,  // config.json, or an adapter's config
  Text,    // the tokenizer, the chat template, and the settings for generation and images
  All,     // the safetensors weights of the model or the adapter
};

struct Snapshot {
  fs::path folder;
  std::string revision;  // the commit
};

/// Whether the text has the form "owner/name" or "owner/name@revision". A folder of that name may exist too.
bool looks_like_hub_id(std::string_view text);

/// Brings a model's files into Hugging Face's own cache, unless they are there. Obeys huggingface_hub's environment
/// variables, and is safe beside other processes that use the cache. A download that was cut short is resumed.
Snapshot fetch_model(std::string_view id, HubFiles files, Reporter& reporter);

}  // namespace hexlm
