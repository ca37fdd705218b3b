#include "text/templates/chat_template.hpp"

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "text/templates/jinja/template.hpp"
#include "text/tokenizer/tokenizer.hpp"
#include "text/utf8.hpp"

namespace hexlm {
namespace {

constexpr uint64_t kProbeSteps = 20'000;  // a template that never ends must not slow loading

OrderedJson as_parts(const OrderedJson& text) {
  return OrderedJson::array({OrderedJson::object({{"type", "text"}, {"text", text}})});
}

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  return local;
}

jinja::Value tools_value(std::string_view json, Origin origin) {
  if (json.empty()) return jinja::Value::none();
  const OrderedJson tools = parse_ordered_json(json, "the list of tools");
  if (!tools.is_array()) throw Error("the tools should be a JSON list, not of the type {}", tools.type_name());
  return jinja::Value::from_json(tools, origin);
}

jinja::Value with_own_words(const jinja::Value& turn, const Message& message) {
  if (message.own_words.empty()) return turn;
  jinja::Dict fields = turn.dict();
  for (auto& [key, value] : fields) {
    if (key.view() != "content" || !value.is(jinja::Type::String) || value.view() != message.content) continue;
    TracedText text;
    for (const auto& [start, size] : message.own_words) {
      text.append(value.text(), text.size(), start);
      text.append(value.view().substr(start, size), Origin::Template);
    }
    text.append(value.text(), text.size(), value.text().size());
    value = std::move(text);
  }
  return fields;
}

void check_conversation_size(std::span<const Message> messages, const ChatOptions& options) {
  size_t size = options.tools_json.size();
  for (const Message& message : messages)
    size += message.role.size() + message.content.size() + message.extra_json.size();
  if (size > kMaxPromptBytes) {
    throw Error("the messages have {} bytes; the limit is {}", size, format_bytes(kMaxPromptBytes));
  }
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, std::string place, NamedTokens tokens)
    : source_(std::move(source)), place_(std::move(place)), tokens_(std::move(tokens)) {
  try {
    statements_ = std::make_shared<const jinja::Block>(jinja::parse(source_));
  } catch (const Error& error) {
    syntax_error_ = error.within(place_).with_hint("mend the chat template, or do without it with --raw.");
  }
  // The templates of some vision models know only lists of parts, and would silently leave a plain text out.
  if (!shows_text_given_as(Content::Text) && shows_text_given_as(Content::Parts)) content_ = Content::Parts;
}

TracedText ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options) const {
  check_conversation_size(messages, options);
  return render_as(content_, messages, options, jinja::kMaxSteps);
}

TracedText ChatTemplate::render_as(Content content, std::span<const Message> messages, const ChatOptions& options,
                                   uint64_t max_steps) const {
  using jinja::Value;
  if (syntax_error_) throw Error(*syntax_error_);
  const Origin origin = options.parse_special_in_messages ? Origin::Template : Origin::Message;
  jinja::List turns;
  for (const Message& message : messages) {
    OrderedJson fields = message_json(message, fmt::format("message {}", turns.size() + 1));
    if (content == Content::Parts && fields["content"].is_string()) fields["content"] = as_parts(fields["content"]);
    turns.push_back(with_own_words(Value::from_json(fields, origin), message));
  }

  jinja::Variables variables;
  for (const auto& [name, text] : tokens_) variables[name] = Value::string(text);
  variables["messages"] = std::move(turns);
  variables["tools"] = tools_value(options.tools_json, origin);
  variables["documents"] = Value::none();
  variables["add_generation_prompt"] = options.add_generation_prompt;
  if (options.thinking) variables["enable_thinking"] = *options.thinking;

  return within(place_, [&] {
    TracedText prompt =
        jinja::render(*statements_, std::move(variables), jinja::Budget(max_steps), options.now.value_or(local_time()));
    if (prompt.size() > kMaxPromptBytes) {
      throw Error("the prompt has {} bytes; the limit is {}", prompt.size(), format_bytes(kMaxPromptBytes));
    }
    return prompt;
  });
}

std::string ChatTemplate::text_after_answer() const {
  const std::vector<Message> probe = {{"user", "?"}, {"assistant", "probe_answer"}};
  try {
    const TracedText chat = render_as(content_, probe, {.add_generation_prompt = false}, kProbeSteps);
    const size_t answer = chat.view().rfind(probe[1].content);
    return answer == std::string_view::npos ? "" : std::string(chat.view().substr(answer + probe[1].content.size()));
  } catch (const Error&) {
    return "";  // a real chat will get the template's error
  }
}

bool ChatTemplate::shows_text_given_as(Content content) const {
  const Message probe = {"user", "Is this shown?"};
  try {
    return render_as(content, {&probe, 1}, {}, kProbeSteps).view().find(probe.content) != std::string_view::npos;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hexlm
