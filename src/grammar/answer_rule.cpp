#include "grammar/answer_rule.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "grammar/json_schema.hpp"

namespace hexlm {
namespace {

const OrderedJson& function_of(const OrderedJson& tool) { return tool.contains("function") ? tool["function"] : tool; }

std::string name_of_tool(const OrderedJson& tool) {
  const OrderedJson& function = function_of(tool);
  std::string name = function.contains("name") && function["name"].is_string() ? function["name"] : "";
  if (name.empty() || OrderedJson(name).dump().size() != name.size() + 2)
    throw Error("each tool needs a \"name\" without quotes or backslashes");
  return name;
}

RuleId arguments_rule(Grammar& g, const OrderedJson& tool, Reporter& reporter) {
  const OrderedJson& function = function_of(tool);
  OrderedJson schema = function.value("parameters", OrderedJson());
  if (schema.empty()) schema = {{"properties", OrderedJson::object()}};
  // Python's "dict" and the like are common there.
  const std::array others = {"array", "string", "number", "integer", "boolean", "null"};
  if (!schema.is_object() || std::ranges::count(others, schema["type"]) > 0)
    throw Error("its parameters must be of the type object");
  schema["type"] = "object";
  std::vector<std::string> left_out;
  const RuleId rule =
      schema_rule(g, schema, function.value("strict", OrderedJson()) == true ? nullptr : &left_out, reporter);
  if (!left_out.empty()) {
    reporter.note(fmt::format("check the arguments of {} yourself, since not all of its schema is enforced: {}",
                              name_of_tool(tool), format_list(left_out, 3)));
  }
  return rule;
}

/// The calls of an answer.
struct CallRules {
  RuleId behind_marker;  // as the template writes them
  RuleId opened_freely;  // whole, with the first in any of the form's openings
};

CallRules call_rules(Grammar& g, const AnswerForm& form, const Demands& demands, Reporter& reporter) {
  const ToolSyntax& syntax = *form.tools;
  const bool is_free = demands.tool_choice == "auto" || demands.tool_choice == "required";
  std::map<std::string, RuleId> arguments;
  std::vector<RuleId> exact;
  for (const OrderedJson& tool : parse_ordered_json(demands.tools, "the list of tools")) {
    const std::string name = name_of_tool(tool);
    if (!is_free && name != demands.tool_choice) continue;
    arguments[name] = within("the tool " + name, [&] {
      return g.sequence({arguments_rule(g, tool, reporter), g.literal(syntax.after_arguments)});
    });
    exact.push_back(g.sequence({g.literal(syntax.before_name + name + syntax.before_arguments), arguments[name]}));
  }
  if (exact.empty()) throw Error("the tool choice is \"{}\", but there is no such tool", demands.tool_choice);
  std::vector<RuleId> free;
  for (const auto& [name, text] : form.openings) {
    if (arguments.contains(name)) free.push_back(g.sequence({g.spaced(text + kGap), arguments[name]}));
  }
  const bool has_more = syntax.separator && is_free && demands.allows_several_calls;
  const RuleId more = g.repeat(g.sequence({g.literal(syntax.separator.value_or("") + syntax.marker), g.choice(exact)}),
                               0, has_more ? Rule::kUnbounded : 0);
  return {g.sequence({g.choice(exact), more}), g.sequence({g.choice(free), more})};
}

RuleId text_or_bare_calls(Grammar& g, const AnswerForm& form, RuleId calls) {
  std::vector<std::string> no_text;
  if (form.reasoning == AnswerForm::Reasoning::Possible) no_text.push_back(kGap + std::string(kReasoningStart));
  for (const CallOpening& opening : form.openings) no_text.push_back(kGap + opening.text);
  return g.choice({g.sequence({g.spaced({&kGap, 1}), calls}), g.not_beginning_with(no_text)});
}

RuleId body_rule(Grammar& g, const AnswerForm& form, const Demands& demands, Reporter& reporter) {
  std::vector<RuleId> ways;
  if (!demands.schema.empty()) ways.push_back(schema_rule(g, parse_schema(demands.schema), nullptr, reporter));
  if (form.tools) {
    const CallRules calls = call_rules(g, form, demands, reporter);
    if (demands.tool_choice != "auto") {
      ways.clear();
    } else if (ways.empty()) {
      return form.tools->is_bare() ? text_or_bare_calls(g, form, calls.opened_freely)
                                   : g.up_to(form.tools->marker, calls.behind_marker, /*may_end=*/true);
    } else if (form.tools->is_bare()) {
      throw Error("this model writes calls as bare JSON, so they could not be told from an answer by the schema")
          .with_hint("give either tools or a schema.");
    }
    ways.push_back(g.sequence({g.literal(form.tools->marker), calls.behind_marker}));
  }
  return g.sequence({space_rule(g), g.choice(ways)});
}

}  // namespace

std::vector<CallOpening> call_openings(const ToolSyntax& syntax, const Demands& demands) {
  std::vector<CallOpening> openings;
  for (const OrderedJson& tool : parse_ordered_json(demands.tools, "the list of tools"))
    std::ranges::move(syntax.openings(name_of_tool(tool)), std::back_inserter(openings));
  return openings;
}

RuleId answer_rule(Grammar& g, const AnswerForm& form, const Demands& demands, Reporter& reporter) {
  const RuleId body = body_rule(g, form, demands, reporter);
  if (form.reasoning == AnswerForm::Reasoning::None) return body;
  const RuleId reasoned = g.up_to(kReasoningEnd, body, /*may_end=*/false);
  if (form.reasoning == AnswerForm::Reasoning::Begun) return reasoned;
  return g.choice({g.sequence({g.spaced(kGap + std::string(kReasoningStart)), reasoned}), body});
}

}  // namespace hexlm
