#include "text/answer/tools.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"

namespace hexlm {
namespace {

OrderedJson extra_of(const Message& message) {
  OrderedJson fields =
      message.extra_json.empty() ? OrderedJson::object() : parse_ordered_json(message.extra_json, "a message");
  if (!fields.is_object()) throw Error("the further fields of a message should be a JSON object");
  return fields;
}

void set_extra(Message& message, const OrderedJson& fields) {
  message.extra_json = fields.empty() ? "" : fields.dump();
}

ChatOptions probe_options() {
  return {
      .add_generation_prompt = false,
      .tools_json =
          R"([{"type": "function", "function": {"name": "probe_name", "description": "", "parameters": {"type": "object", "properties": {}}}}])"};
}

/// Empty if the template refuses it.
std::string prompt_with_tools(const TextCodec& codec) {
  try {
    return codec.render_chat(std::vector<Message>{{"user", "?"}}, probe_options());
  } catch (const Error&) {
    return "";
  }
}

/// With a gap between any two of JSON's tokens.
std::string loosened(std::string_view json) {
  std::string loose;
  bool in_string = false;
  bool follows_space = false;
  for (const char letter : json) {
    const bool is_space = !in_string && std::isspace(static_cast<unsigned char>(letter)) != 0;
    const bool begins_token = !in_string && std::string_view("\"{[:,").find(letter) != std::string_view::npos;
    const bool has_gap = std::exchange(follows_space, is_space) || begins_token;
    if (is_space) continue;
    if (has_gap && !loose.empty()) loose += kGap;
    loose += letter;
    in_string = in_string != (letter == '"');
  }
  return loose;
}

std::string chat_with_answer(const TextCodec& codec, const Message& answer) {
  return codec.render_chat(std::vector<Message>{{"user", "?"}, answer}, probe_options());
}

Message probe_calls(int count) {
  return assistant_message("", "", std::vector(count, ToolCall{"probe_id0", "probe_name", R"({"probe_key": 1})"}));
}

std::optional<ToolSyntax> find_known_syntax(const TextCodec& codec, bool lists_tools) {
  std::string chat;
  try {
    chat = chat_with_answer(codec, probe_calls(1));
  } catch (const Error&) {
    return std::nullopt;
  }
  const bool writes_calls = chat.find("probe_key") != std::string::npos;
  for (const KnownSyntax& known : known_syntaxes()) {
    const bool fits = writes_calls ? chat.find(known.sign) != std::string::npos
                                   : known.is_known_by_its_marker && codec.tokenizer().find(known.syntax.marker);
    if (!fits) continue;
    ToolSyntax syntax = known.syntax;
    syntax.is_native = writes_calls;
    syntax.is_requested = lists_tools && !writes_calls;
    syntax.lists_tools = lists_tools;
    return syntax;
  }
  return std::nullopt;
}

/// A result without an id is that of the oldest call that has none yet.
void fit_ids(std::vector<Message>& messages, size_t length) {
  std::vector<std::string> unanswered;
  int unnamed = 0;
  const auto is_given = [](const OrderedJson& id) { return id.is_string() && !id.get<std::string>().empty(); };
  const auto fit = [&](OrderedJson& id) {
    const std::string given = is_given(id) ? id.get<std::string>() : std::to_string(unnamed++);
    return id = given.size() == length ? given : hash_text(given).substr(0, length);
  };
  for (Message& message : messages) {
    OrderedJson fields = extra_of(message);
    if (message.role == "tool") {
      OrderedJson& id = fields["tool_call_id"];
      if (!is_given(id) && !unanswered.empty()) id = unanswered.front();
      std::erase(unanswered, fit(id).get<std::string>());
    } else if (fields.contains("tool_calls")) {
      unanswered.clear();
      for (OrderedJson& call : fields["tool_calls"]) unanswered.push_back(fit(call["id"]).get<std::string>());
    }
    set_extra(message, fields);
  }
}

/// Results that follow one another become one message, since many templates demand that roles take turns.
void give_results_to_user(std::vector<Message>& messages) {
  std::vector<Message> given;
  bool follows_result = false;
  for (Message& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) message = {"user", "<tool_response>\n" + message.content + "\n</tool_response>"};
    if (std::exchange(follows_result, is_result) && is_result) {
      given.back().content += "\n" + message.content;
    } else {
      given.push_back(std::move(message));
    }
  }
  messages = std::move(given);
}

/// Appends them to its text.
void spell_calls(const ToolSyntax& syntax, OrderedJson& calls, Message& message) {
  const auto append_own = [&](const std::string& text) {
    if (message.role == "assistant") message.own_words.push_back({message.content.size(), text.size()});
    message.content += text;
  };
  for (size_t index = 0; index < calls.size(); ++index) {
    OrderedJson& function = calls[index]["function"];
    if (syntax.joint && index > 0) {
      append_own(*syntax.joint);
    } else {
      append_own((message.content.empty() ? "" : "\n") + syntax.marker + syntax.before_name);
    }
    message.content += function["name"].get<std::string>() + syntax.before_arguments +
                       syntax.notation.value_or(Notation()).write(function["arguments"]);
    if (!syntax.joint || index + 1 == calls.size()) append_own(syntax.after_arguments);
  }
}

/// What the template writes for so many calls in the place of a text, or nothing if that cannot be told.
std::string written_calls(const TextCodec& codec, int count) {
  constexpr std::string_view kText = "probe_text";
  try {
    const std::string plain = chat_with_answer(codec, {"assistant", std::string(kText)});
    const std::string calling = chat_with_answer(codec, probe_calls(count));
    const size_t start = plain.find(kText);
    if (start == std::string::npos || !calling.starts_with(plain.substr(0, start))) return "";
    const std::string rest = calling.substr(start);
    const std::string ending = plain.substr(start + kText.size());
    return rest.ends_with(ending) ? rest.substr(0, rest.size() - ending.size()) : "";
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

ToolSyntax ToolSyntax::of(const TextCodec& codec) {
  constexpr std::string_view kName = "probe_name";
  constexpr std::string_view kArguments = R"({"probe_key": 1})";
  const std::string call = written_calls(codec, 1);
  const size_t name = call.find(kName);
  const size_t arguments = call.find(kArguments, name);
  const auto is_hidden = [&](Token token) { return codec.tokenizer().is_hidden(token); };
  const std::string prompt = prompt_with_tools(codec);
  const bool lists_tools = prompt.find(kName) != std::string::npos;
  if (std::optional<ToolSyntax> known = find_known_syntax(codec, lists_tools)) return *known;
  if (arguments == std::string::npos || call.find_first_of(" \n") == 0 || name == 0 ||
      arguments == name + kName.size() || call.find("probe_id") != std::string::npos ||
      std::ranges::any_of(codec.tokenizer().encode(call, {.add_special = false}), is_hidden)) {
    ToolSyntax usual;
    const std::string opening = usual.marker + usual.before_name.substr(0, usual.before_name.find(':'));
    usual.lists_tools = usual.is_requested = lists_tools && prompt.find(opening) != std::string::npos;
    return usual;
  }
  const size_t marker = std::min(name, call.find_first_of(" \n"));
  ToolSyntax syntax = {call.substr(0, marker), call.substr(marker, name - marker),
                       call.substr(name + kName.size(), arguments - name - kName.size()),
                       call.substr(arguments + kArguments.size()), std::nullopt};
  syntax.is_native = true;
  syntax.lists_tools = lists_tools;
  if (const std::string two = written_calls(codec, 2);
      two.size() >= 2 * call.size() && two.starts_with(call) && two.ends_with(call))
    syntax.separator = two.substr(call.size(), two.size() - 2 * call.size());
  return syntax;
}

std::vector<CallOpening> ToolSyntax::openings(const std::string& name) const {
  if (!is_bare()) return {{name, opening(name)}};
  std::set<std::string> heads = {marker + before_name};
  if (const std::string own = marker + before_name; loosened(own).ends_with(loosened(R"({"name": ")"))) {
    const std::string start = own.substr(0, own.rfind('{') + 1);
    for (const char* type : {"", R"("type": "function", )"}) {
      for (const char* key : {R"("name": ")", R"("function": ")", R"("function": {"name": ")"})
        heads.insert(std::string(start).append(type).append(key));
    }
  }
  std::set<std::string> tails = {before_arguments};
  if (before_arguments.starts_with("\",")) tails.insert({R"(", "parameters": )", R"(", "arguments": )"});
  std::vector<CallOpening> all;
  for (const std::string& head : heads) {
    for (const std::string& tail : tails) all.push_back({name, loosened(std::string(head).append(name).append(tail))});
  }
  return all;
}

void spell_out_tools(const ToolSyntax& syntax, std::vector<Message>& messages, ChatOptions& options) {
  if (syntax.id_length > 0) fit_ids(messages, syntax.id_length);
  if (!syntax.is_native && !syntax.is_requested) give_results_to_user(messages);
  for (Message& message : syntax.is_native ? std::span<Message>() : messages) {
    OrderedJson fields = extra_of(message);
    spell_calls(syntax, fields["tool_calls"], message);
    fields.erase("tool_calls");
    set_extra(message, fields);
  }
  if (options.tools_json.empty() || syntax.lists_tools) return;
  const std::string tools_json = std::exchange(options.tools_json, "");
  if (messages.empty() || messages[0].role != "system") messages.insert(messages.begin(), Message{"system"});
  std::string& text = messages[0].content;
  text += text.empty() ? "These functions are at your service:\n" : "\n\nThese functions are at your service:\n";
  for (const OrderedJson& tool : parse_ordered_json(tools_json, "the list of tools"))
    text += tool.value("function", tool).dump() + "\n";
  text += "\nTo call one, write:\n" + syntax.opening("NAME") +
          (syntax.notation ? syntax.notation->write({{"KEY", "VALUE"}}) : "{...}") + syntax.after_arguments;
}

Message assistant_message(const std::string& text, const std::string& reasoning, const std::vector<ToolCall>& calls) {
  OrderedJson fields = OrderedJson::object();
  if (!reasoning.empty()) fields["reasoning_content"] = reasoning;
  for (const auto& [id, name, arguments] : calls)
    fields["tool_calls"].push_back(
        {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
  Message message = {"assistant", text};
  set_extra(message, fields);
  return normalized(message);
}

Message normalized(Message message) {
  if (message.role == "developer") message.role = "system";
  OrderedJson fields = extra_of(message);
  const auto is_text = [](const OrderedJson& part) { return part.contains("text") && part["text"].is_string(); };
  if (fields.contains("content") && (fields["content"].is_null() || fields["content"].is_array()) &&
      std::all_of(fields["content"].begin(), fields["content"].end(), is_text)) {
    for (const OrderedJson& part : fields["content"]) message.content += part["text"].get<std::string>();
    fields.erase("content");
  }
  if (!fields["tool_calls"].is_null() && !fields["tool_calls"].is_array())
    throw Error("\"tool_calls\" should be a list");
  for (OrderedJson& call : fields["tool_calls"]) {
    if (call.contains("name")) call = {{"type", "function"}, {"function", call}};
    if (!call.contains("function") || !call["function"].is_object() || !call["function"]["name"].is_string())
      throw Error("a tool call should have a \"function\" with a \"name\"");
    OrderedJson& arguments = call["function"]["arguments"];
    if (arguments.is_null() ||
        (arguments.is_string() && arguments.get<std::string>().find_first_not_of(" \t\r\n") == std::string::npos))
      arguments = OrderedJson::object();
    if (arguments.is_string()) arguments = parse_ordered_json(arguments.get<std::string>(), "a tool call's arguments");
  }
  if (fields["tool_calls"].empty()) fields.erase("tool_calls");  // some templates only ask whether the key is there
  set_extra(message, fields);
  return message;
}

}  // namespace hexlm
