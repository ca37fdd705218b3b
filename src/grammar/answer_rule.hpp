#pragma once

#include "base/progress.hpp"
#include "grammar/grammar.hpp"
#include "text/answer/answer.hpp"

namespace hexlm {

/// What the caller demands of an answer.
struct Demands {
  std::string schema;                // of its text, as JSON; empty for any text
  std::string tools;                 // a JSON list, as OpenAI has them; empty for none
  std::string tool_choice = "auto";  // or "none", "required", or a tool's name
  bool allows_several_calls = true;
};

/// All that an AnswerSplitter with this form takes apart into what was demanded. What cannot be enforced in a tool that
/// is not strict gets a note.
RuleId answer_rule(Grammar& grammar, const AnswerForm& form, const Demands& demands,
                   Reporter& reporter = Reporter::silent());

/// The ways in which a call of each tool may begin, up to its arguments.
std::vector<CallOpening> call_openings(const ToolSyntax& syntax, const Demands& demands);

/// For `AnswerForm::arguments_may_begin`.
std::function<bool(const std::string& tool, std::string_view json)> arguments_test(const Demands& demands);

}  // namespace hexlm
