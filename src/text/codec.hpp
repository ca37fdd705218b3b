#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/chat.hpp"
#include "text/tokenizer.hpp"

namespace hexlm {

struct TextSettings;

/// All that a model's folder says about text: the tokenizer, the chat template and the tokens that end an answer.
/// Threads may share a const one. Cheap to copy.
class TextCodec {
 public:
  /// Only tokenizer.json is required. A fault in the template is raised when chat is used, not here.
  static TextCodec load(const fs::path& folder);
  static TextCodec load(const fs::path& tokenizer_json, const fs::path& settings_folder);

  const Tokenizer& tokenizer() const { return tokenizer_; }

  bool has_template() const;
  std::string render_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// Adds no BOS: a template that wants one writes it.
  Tokens encode_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// Every eos that config.json, generation_config.json or tokenizer_config.json names.
  const Tokens& stop_tokens() const { return stop_tokens_; }
  void add_stop_tokens(std::span<const Token> tokens);

  /// The token that those files name as BOS, whether or not encoding adds it.
  std::optional<Token> bos() const { return bos_; }

  /// Writes compact files that `load` and transformers read as this codec, and returns their names.
  std::vector<std::string> save(const fs::path& folder) const;

 private:
  TextCodec(Tokenizer tokenizer, TextSettings settings);
  TracedText render(std::span<const Message> messages, const ChatOptions& options) const;

  Tokenizer tokenizer_;
  std::shared_ptr<const TextSettings> settings_;
  Tokens stop_tokens_;
  std::optional<Token> bos_;
};

}  // namespace hexlm
