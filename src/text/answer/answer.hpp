#pragma once

#include <functional>

#include "text/answer/tools.hpp"

namespace hexlm {

/// What an answer may consist of.
struct AnswerForm {
  enum class Reasoning { None, Possible, Begun };

  Reasoning reasoning = Reasoning::None;
  std::optional<ToolSyntax> tools;
  bool text_is_json = false;  // a call can then come only in its place
  bool must_call = false;
  std::vector<CallOpening> openings;  // of the calls, where they can come only first: with the two above, or if bare

  /// Whether the JSON of that tool's arguments may begin so. It tells the type of a value that has no quotes.
  std::function<bool(const std::string& tool, std::string_view json)> arguments_may_begin;
  ReasoningMarkers markers;

  /// By how the prompt ends.
  Reasoning reasoning_after(std::span<const Token> prompt, const Tokenizer& tokenizer) const;
  /// For an answer that goes on from this text.
  Reasoning reasoning_within(std::string_view text) const;
};

struct AnswerSinks {
  std::function<void(std::string_view)> reasoning;
  std::function<void(std::string_view)> text;
  std::function<void(ToolCall)> call;  // without an id
};

/// Takes an answer's text as it comes, and hands each part to its sink, without markers and the line ends around them.
class AnswerSplitter {
 public:
  AnswerSplitter(AnswerForm form, AnswerSinks sinks);

  void push(std::string_view piece);
  /// Returns what there is of a call that was cut off behind its name.
  std::optional<ToolCall> finish();

 private:
  enum class Phase { Start, Reasoning, Text, Call };

  /// Each returns whether its phase has ended.
  bool read_start();
  bool read_text();
  bool read_opening();
  bool read_call();
  bool pass_up_to(std::string_view marker, const std::function<void(std::string_view)>& sink, Phase next);

  /// The arguments that the text begins with.
  Notation::Reading arguments_in(std::string_view text, const std::string& tool) const;

  AnswerForm form_;
  AnswerSinks sinks_;
  Phase phase_;
  std::string held_;
  bool follows_marker_;
  bool has_called_ = false;
  bool has_ended_ = false;
};

}  // namespace hexlm
