#pragma once

#include <string>

#include "formats/checkpoint.hpp"
#include "formats/lora/adapter.hpp"

namespace hexlm {

/// Whether the folder holds a PEFT adapter, of any kind.
bool is_adapter(const fs::path& folder);

/// Throws if the adapter's config shows that it cannot be merged.
void require_mergeable_adapter(const fs::path& folder);

/// The hub id or folder of the model that the adapter was trained on.
std::string adapter_base(const fs::path& folder);

/// The base with the adapter merged in, in float32, so that it computes what the trained PeftModel does. Names and
/// shapes are checked here; each weight is merged when it is read.
///
/// The result's config is the one to use. An adapter that saved a larger embedding table changes `vocab_size`, and
/// one that makes a tied table and head differ turns `tie_word_embeddings` off.
Checkpoint merge_adapter(const Checkpoint& base, const fs::path& folder);

/// The adapter's factors, by their weights' names `without_wrappers`. Throws if it changes anything else.
std::map<std::string, LoraUpdate> read_low_rank_updates(const fs::path& folder);

/// Versions of transformers wrap the same tensor in different prefixes, so the base and the adapter may differ there.
std::string without_wrappers(std::string_view name);

}  // namespace hexlm
