#include "grammar/answer_rule.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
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

RuleId arguments_rule(Grammar& g, const OrderedJson& function) {
  OrderedJson schema = function.value("parameters", OrderedJson());
  if (schema.empty()) schema = {{"properties", OrderedJson::object()}};
  if (schema.contains("$ref") && schema["$ref"].is_string()) {  // as Pydantic writes a recursive model
    const std::string name = schema["$ref"];
    for (const std::string group : {"$defs", "definitions"}) {
      const std::string key = name.substr(name.rfind('/') + 1);
      if (name != fmt::format("#/{}/{}", group, key) || !schema.contains(group) || !schema[group][key].is_object())
        continue;
      schema.erase("$ref");
      schema.update(OrderedJson(schema[group][key]));
    }
  }
  if (!schema.is_object() || schema.value("type", OrderedJson("object")) != "object" || schema.contains("anyOf") ||
      schema.contains("$ref"))
    throw Error("its parameters must be of the type object");
  schema["type"] = "object";
  return schema_rule(g, schema);
}

/// From behind the first marker on.
RuleId calls_rule(Grammar& g, const ToolSyntax& syntax, const Demands& demands) {
  const bool is_free = demands.tool_choice == "auto" || demands.tool_choice == "required";
  const OrderedJson tools = parse_ordered_json(demands.tools, "the list of tools");
  std::vector<RuleId> ways;
  for (const OrderedJson& tool : tools) {
    const OrderedJson& function = function_of(tool);
    const std::string name = name_of_tool(tool);
    if (!is_free && name != demands.tool_choice) continue;
    try {
      ways.push_back(g.sequence({g.literal(name + syntax.before_arguments), arguments_rule(g, function)}));
    } catch (const Error& error) {
      throw error.within("the tool " + name);
    }
  }
  if (ways.empty()) throw Error("the tool choice is \"{}\", but there is no such tool", demands.tool_choice);
  const RuleId call = g.sequence({g.literal(syntax.before_name), g.choice(ways), g.literal(syntax.after_arguments)});
  if (!syntax.separator || !is_free || !demands.allows_several_calls) return call;
  return g.sequence(
      {call, g.repeat(g.sequence({g.literal(*syntax.separator + syntax.marker), call}), 0, Rule::kUnbounded)});
}

RuleId body_rule(Grammar& g, const AnswerForm& form, const Demands& demands) {
  std::vector<RuleId> ways;
  if (!demands.schema.empty()) ways.push_back(schema_rule(g, parse_ordered_json(demands.schema, "the schema")));
  if (form.tools) {
    const RuleId calls = calls_rule(g, *form.tools, demands);
    if (demands.tool_choice != "auto") {
      ways.clear();
    } else if (ways.empty() && !form.tools->is_bare()) {
      return g.up_to(form.tools->marker, calls, /*may_end=*/true);
    } else if (ways.empty()) {
      std::vector<std::string> no_text = form.openings;
      no_text.insert(no_text.end(), {" ", "\t", "\n"});
      return g.sequence(
          {g.repeat(g.byte_in("  \t\n"), 0, Rule::kUnbounded),
           g.choice({g.sequence({g.literal(form.tools->marker), calls}), g.not_beginning_with(no_text)})});
    } else if (form.tools->is_bare()) {
      throw Error("this model writes calls as bare JSON, so they could not be told from an answer by the schema")
          .with_hint("give either tools or a schema.");
    }
    ways.push_back(g.sequence({g.literal(form.tools->marker), calls}));
  }
  return g.sequence({space_rule(g), g.choice(ways)});
}

}  // namespace

std::vector<std::string> call_openings(const ToolSyntax& syntax, const Demands& demands) {
  std::vector<std::string> openings;
  for (const OrderedJson& tool : parse_ordered_json(demands.tools, "the list of tools"))
    openings.emplace_back(syntax.marker)
        .append(syntax.before_name)
        .append(name_of_tool(tool))
        .append(syntax.before_arguments);
  return openings;
}

RuleId answer_rule(Grammar& g, const AnswerForm& form, const Demands& demands) {
  const RuleId body = body_rule(g, form, demands);
  if (form.reasoning == AnswerForm::Reasoning::None) return body;
  const RuleId reasoned = g.up_to(kReasoningEnd, body, /*may_end=*/false);
  if (form.reasoning == AnswerForm::Reasoning::Begun) return reasoned;
  return g.choice({g.sequence({g.literal(kReasoningStart), reasoned}), body});
}

}  // namespace hexlm
