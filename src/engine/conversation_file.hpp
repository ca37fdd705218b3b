#pragma once

#include "engine/conversation.hpp"

namespace hexlm {

/// A conversation in a safetensors file. docs/reference/package-format.md describes it.
struct ConversationFile {
  std::vector<Turn> turns;
  std::string adapter;
  SavedSequence sequence;

  /// Whole or not at all.
  void write(const fs::path& path, Engine& engine, Reporter& reporter) const;
  /// Throws if the file is damaged, or of another model than the engine's.
  static ConversationFile read(const fs::path& path, Engine& engine, Reporter& reporter);
};

}  // namespace hexlm
