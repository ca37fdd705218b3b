#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.hpp"
#include "text/templates/chat.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace hexlm {

struct TextSettings;

/// What stands around a model's reasoning.
struct ReasoningMarkers {
  std::string_view start = "<think>";
  std::string_view end = "</think>";
  std::string_view first_token = start;
};
inline constexpr std::array kReasoningMarkers = {ReasoningMarkers(),
                                                 ReasoningMarkers{"<|channel>thought", "<channel|>", "<|channel>"}};

inline constexpr std::string_view kCallStart = "<tool_call>";
inline constexpr std::string_view kCallEnd = "</tool_call>";

/// All that a model's folder says about text: the tokenizer, the chat template and the tokens that end an answer.
/// Threads may share a const one. Cheap to copy.
class TextCodec {
 public:
  /// Only tokenizer.json is required. A fault in the template is raised when chat is used, not here.
  static TextCodec load(const fs::path& folder);
  static TextCodec load(const fs::path& tokenizer_json, const fs::path& settings_folder);

  const Tokenizer& tokenizer() const { return tokenizer_; }

  /// Those that its tokenizer or its template knows, if any.
  std::optional<ReasoningMarkers> reasoning_markers() const;

  bool has_template() const;
  /// Whether the text stands in a template's source.
  bool template_has(std::string_view text) const;
  /// That folder's templates and generation config, where it has them, in place of its own. Stop tokens add up.
  void take_settings_of(const fs::path& folder);
  std::string render_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// Adds no BOS: a template that wants one writes it. A special token that a message holds stays text, with a note,
  /// unless it is a user token.
  Tokens encode_chat(std::span<const Message> messages, const ChatOptions& options = {},
                     Reporter& reporter = Reporter::silent()) const;

  /// A text without a chat around it. Some models get their BOS from the template alone, and go astray without one, so
  /// that is added too.
  Tokens encode_plain(std::string_view text) const;

  /// Special tokens that count in messages too, and show in answers. Throws at one that is no token, or frames the
  /// chat.
  void add_user_tokens(const std::vector<std::string>& names);

  /// For notes that each prompt would repeat.
  FirstNotes first_notes(Reporter& reporter) const { return {reporter, *notes_}; }

  /// The contents of generation_config.json.
  const Json& generation_config() const;

  /// Every eos that config.json, generation_config.json or tokenizer_config.json names, and the special token with
  /// which the template ends an answer.
  const Tokens& stop_tokens() const { return stop_tokens_; }
  void add_stop_tokens(std::span<const Token> tokens);

  /// What tokenizer_config.json says, which counts for nothing beside a tokenizer.json.
  bool asks_to_add_eos() const;

  /// The token that those files name as BOS, whether or not encoding adds it.
  std::optional<Token> bos() const { return bos_; }

  /// Writes compact files that `load` and transformers read as this codec, and returns their names.
  std::vector<std::string> save(const fs::path& folder) const;

 private:
  TextCodec(Tokenizer tokenizer, TextSettings settings);
  TracedText render(std::span<const Message> messages, const ChatOptions& options) const;
  TracedText render_unfinished(std::span<const Message> messages, ChatOptions options) const;
  bool frames_the_chat(Token token) const;
  bool template_writes_bos() const;
  void read_user_tokens();
  void add_end_of_turn();

  Tokenizer tokenizer_;
  std::shared_ptr<const TextSettings> settings_;
  Tokens stop_tokens_;
  std::optional<Token> bos_;
  Tokens user_tokens_;
  std::shared_ptr<NoteMemory> notes_ = std::make_shared<NoteMemory>();
};

/// Gives a note for a role that the model does not know. If the template would leave a system message out, its text
/// moves to the start of the user's next message, with a note.
void fit_roles(std::vector<Message>& messages, const TextCodec& codec, Reporter& reporter);

}  // namespace hexlm
