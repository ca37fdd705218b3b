#include "grammar/answer_rule.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "grammar/automaton.hpp"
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

RuleId arguments_rule(Grammar& g, const OrderedJson& tool, const Notation& notation, Reporter& reporter) {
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
      schema_rule(g, schema, function.value("strict", OrderedJson()) == true ? nullptr : &left_out, reporter, notation);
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
  std::vector<RuleId> named;  // from the name to the end of the arguments
  for (const OrderedJson& tool : parse_ordered_json(demands.tools, "the list of tools")) {
    const std::string name = name_of_tool(tool);
    if (!is_free && name != demands.tool_choice) continue;
    if (name.find(syntax.before_arguments) != std::string::npos)
      throw Error("this model cannot call {}, since {} ends a tool's name", name, syntax.before_arguments);
    arguments[name] = within("the tool " + name,
                             [&] { return arguments_rule(g, tool, syntax.notation.value_or(Notation()), reporter); });
    named.push_back(g.sequence({g.literal(name + syntax.before_arguments), arguments[name]}));
  }
  if (named.empty()) throw Error("the tool choice is \"{}\", but there is no such tool", demands.tool_choice);
  std::vector<RuleId> free;
  for (const auto& [name, text] : form.openings) {
    if (arguments.contains(name)) free.push_back(g.sequence({g.spaced(text + kGap), arguments[name]}));
  }
  const RuleId call = g.choice(named);
  const RuleId end = g.literal(syntax.after_arguments);
  const auto more = [&](const std::optional<std::string>& between, const std::vector<RuleId>& parts) {
    const bool may_come = between && is_free && demands.allows_several_calls;
    return g.repeat(g.sequence({g.literal(between.value_or("")), g.sequence(parts)}), 0,
                    may_come ? Rule::kUnbounded : 0);
  };
  const RuleId rest = g.sequence({more(syntax.joint, {call}), end,
                                  more(syntax.separator, {g.literal(syntax.marker + syntax.before_name), call, end})});
  return {g.sequence({g.literal(syntax.before_name), call, rest}), g.sequence({g.choice(free), rest})};
}

RuleId text_or_bare_calls(Grammar& g, const AnswerForm& form, RuleId calls) {
  std::vector<std::string> no_text;
  if (form.reasoning == AnswerForm::Reasoning::Possible) no_text.push_back(kGap + std::string(form.markers.start));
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

std::function<bool(const std::string&, std::string_view)> arguments_test(const Demands& demands) {
  struct Judge {
    Grammar grammar;
    std::map<std::string, Automaton> by_tool;  // each made at its first call
  };
  return [judge = std::make_shared<Judge>(), tools = demands.tools](const std::string& name, std::string_view json) {
    if (!judge->by_tool.contains(name)) {
      std::vector<RuleId> ways;
      for (const OrderedJson& tool : parse_ordered_json(tools, "the list of tools")) {
        if (name_of_tool(tool) == name) ways.push_back(arguments_rule(judge->grammar, tool, {}, Reporter::silent()));
      }
      judge->by_tool.try_emplace(name, judge->grammar, judge->grammar.choice(ways));
    }
    Automaton& automaton = judge->by_tool.at(name);
    return automaton.next(automaton.start(), json) != Automaton::kDead;
  };
}

RuleId answer_rule(Grammar& g, const AnswerForm& form, const Demands& demands, Reporter& reporter) {
  const RuleId body = body_rule(g, form, demands, reporter);
  if (form.reasoning == AnswerForm::Reasoning::None) return body;
  const RuleId reasoned = g.up_to(form.markers.end, body, /*may_end=*/false);
  if (form.reasoning == AnswerForm::Reasoning::Begun) return reasoned;
  return g.choice({g.sequence({g.spaced(kGap + std::string(form.markers.start)), reasoned}), body});
}

}  // namespace hexlm
