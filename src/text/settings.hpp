#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/templates/chat_template.hpp"
#include "text/tokenizer/tokenizer_file.hpp"

namespace hexlm {

/// What the files beside tokenizer.json say about text, whichever version of transformers wrote them.
struct TextSettings {
  fs::path folder;
  std::map<std::string, ChatTemplate> templates;  // "default", and perhaps "tool_use"
  NamedTokens named_tokens;
  std::vector<AddedToken> added_tokens;  // tokenizer_config.json's own list, by id
  std::vector<std::string> user_tokens;  // special tokens that messages may hold
  Tokens eos_ids;
  std::optional<Token> bos_id;
  std::shared_ptr<const Json> tokenizer_config;
  std::shared_ptr<const Json> generation_config;

  /// Any of the files may be missing.
  static TextSettings read(const fs::path& folder);

  /// That folder's templates and generation config, where it has them, in place of its own. Stop tokens add up.
  void take_settings_of(const fs::path& other);

  /// Adds what transformers would add to a tokenizer as it loads it with these settings.
  void amend(TokenizerFile& file) const;

  /// Writes these settings with other ids, and returns the names of the files.
  std::vector<std::string> write(const fs::path& destination, const Tokens& eos, std::optional<Token> bos) const;
};

}  // namespace hexlm
