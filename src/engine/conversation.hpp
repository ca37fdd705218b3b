#pragma once

#include "engine/engine.hpp"
#include "engine/generate.hpp"
#include "grammar/answer_rule.hpp"

namespace hexlm {

struct Turn {
  Message message;
  Pictures pictures;  // one for each image in it
};

struct AnswerOptions {
  GenerateOptions generate;
  ChatOptions chat;  // its tools are those of the demands
  Demands demands;
  bool drops_turns = true;
  std::vector<std::string> stop_strings;  // of its text, and not of reasoning or calls
  std::optional<std::string> adapter;     // in the place of the conversation's own; empty for none
};

struct Answer {
  Generation generation;
  std::string reasoning;
  std::string text;
  std::vector<ToolCall> calls;
  std::optional<ToolCall> unfinished_call;
};

/// A chat of many turns over one KV cache. The engine must outlive it.
class Conversation {
 public:
  static constexpr int kMostDefaultContext = 32768;  // a cache takes memory as it fills, but address space at once

  /// A context of 0 is the model's own, up to that. The weights are not needed before the first answer.
  Conversation(Engine& engine, int context, std::string adapter = "")
      : engine_(engine), wanted_context_(context), adapter_(std::move(adapter)) {}

  const std::vector<Turn>& turns() const { return turns_; }
  void add(Turn turn) { turns_.push_back(std::move(turn)); }
  /// The KV cache stays, for as much of the next prompt as agrees with it.
  void clear() { turns_.clear(); }
  int context(Reporter& reporter) const;
  /// No less than the context, and known without the weights.
  int most_context() const;

  /// What `reply` would read if it dropped no turn. It throws whatever that would about the options.
  Prompt prompt(const AnswerOptions& options, Reporter& reporter) const;

  /// Adds the turn, if there is one, and the model's answer. If they would not fit the context, the oldest turns are
  /// dropped, never the system prompt, and a note says so. After an error the conversation is as it was.
  Answer reply(std::optional<Turn> turn, const AnswerOptions& options, const AnswerSinks& sinks, Reporter& reporter);

  /// Continues a plain text. The turns stay as they are.
  Answer complete(std::string_view text, AnswerOptions options, const AnswerSinks& sinks, Reporter& reporter);

  /// Writes the turns and the KV cache. Turns that wait for an answer are read first, as `reply` would with these
  /// options.
  void save(const fs::path& path, const AnswerOptions& options, Reporter& reporter);
  /// Takes a file's turns, adapter and KV cache in the place of its own. After an error it keeps its turns.
  void load(const fs::path& path, Reporter& reporter);

 private:
  /// With the adapter that the options ask for.
  Sequence& sequence_for(const Prompt& prompt, const AnswerOptions& options, Reporter& reporter);
  AdapterId adapter_for(const AnswerOptions& options, Reporter& reporter) const;
  void read_ahead(const AnswerOptions& options, Reporter& reporter);
  Prompt encode(const std::vector<Turn>& turns, const AnswerOptions& options, Reporter& reporter) const;
  AnswerForm form_after(const Prompt& prompt, const Message& last, const AnswerOptions& options,
                        Reporter& reporter) const;
  /// Null if any answer will do.
  std::unique_ptr<TokenFilter> filter_for(const AnswerForm& form, const AnswerOptions& options,
                                          Reporter& reporter) const;
  Answer answer(const Prompt& prompt, const AnswerForm& form, const AnswerOptions& options, const AnswerSinks& sinks,
                Reporter& reporter);

  Engine& engine_;
  int wanted_context_;
  std::string adapter_;
  std::unique_ptr<Sequence> sequence_;
  std::optional<Drafter> drafter_;
  std::vector<Turn> turns_;
};

}  // namespace hexlm
