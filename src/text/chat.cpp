#include "text/chat.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"

namespace hexlm {
namespace {

Message read_message(OrderedJson fields) {
  if (!fields.is_object()) throw Error("should be an object with a role and a content");
  if (!fields["role"].is_string()) throw Error("\"role\" should be a string, such as \"user\"");
  Message message{.role = fields["role"].get<std::string>()};
  fields.erase("role");

  if (!fields.contains("content")) {
    if (!fields.contains("tool_calls")) throw Error("\"content\" is missing");
  } else if (const OrderedJson& content = fields["content"]; content.is_string()) {
    message.content = content.get<std::string>();
    fields.erase("content");
  } else if (content.is_number() || content.is_boolean()) {
    throw Error("\"content\" should be a string or a list of parts");
  }
  if (!fields.empty()) message.extra_json = fields.dump();
  return message;
}

}  // namespace

std::vector<Message> parse_messages(std::string_view json, std::string_view source) {
  OrderedJson document = parse_ordered_json(json, source);
  OrderedJson& list = document.is_object() ? document["messages"] : document;
  if (!list.is_array() || list.empty()) {
    throw Error("{} holds no messages", source)
        .with_hint(R"(write [{{"role": "user", "content": "Hi"}}], or an object with such a list as "messages".)");
  }
  std::vector<Message> messages;
  for (OrderedJson& fields : list) {
    try {
      messages.push_back(read_message(std::move(fields)));
    } catch (const Error& error) {
      throw error.within(fmt::format("{}: messages[{}]", source, messages.size()));
    }
  }
  return messages;
}

std::string parse_tools(std::string_view json, std::string_view source) {
  OrderedJson document = parse_ordered_json(json, source);
  if (!document.is_object() || document["tools"].is_null()) return "";
  if (!document["tools"].is_array()) throw Error("{}: \"tools\" should be a list", source);
  return document["tools"].dump();
}

}  // namespace hexlm
