#include "text/templates/chat.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "text/utf8.hpp"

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
  } else if (!content.is_null() && !content.is_array()) {
    throw Error("\"content\" should be a string or a list of parts");
  } else if (std::any_of(content.begin(), content.end(),
                         [](const OrderedJson& part) { return part.contains("text") && !part["text"].is_string(); })) {
    throw Error("the \"text\" of a part should be a string");
  }
  if (!fields.empty()) message.extra_json = fields.dump();
  return message;
}

}  // namespace

OrderedJson message_json(const Message& message, std::string_view name) {
  utf8::check(message.role, fmt::format("the role of {}", name));
  utf8::check(message.content, name);
  OrderedJson fields = {{"role", message.role}, {"content", message.content}};
  if (message.extra_json.empty()) return fields;
  const OrderedJson extra = parse_ordered_json(message.extra_json, name);
  if (!extra.is_object()) throw Error("the further fields of {} should be a JSON object", name);
  auto& members = fields.get_ref<OrderedJson::object_t&>();
  for (auto field = extra.begin(); field != extra.end(); ++field) {
    // The other keys are new, and need no search.
    if (field.key() == "role" || field.key() == "content") {
      fields[field.key()] = *field;
    } else {
      members.emplace_back(field.key(), *field);
    }
  }
  return fields;
}

void put_before(Message& message, const std::string& paragraph) {
  OrderedJson extra = message.extra_json.empty() ? OrderedJson() : parse_ordered_json(message.extra_json, "a message");
  if (extra.contains("content") && extra["content"].is_array()) {
    extra["content"].insert(extra["content"].begin(), OrderedJson{{"type", "text"}, {"text", paragraph + "\n\n"}});
    message.extra_json = extra.dump();
  } else {
    message.content = paragraph + "\n\n" + message.content;
  }
}

Message message_with_images(const std::string& text, int images) {
  if (images == 0) return {"user", text};
  utf8::check(text, "the message");
  OrderedJson parts(images, {{"type", "image"}});
  if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
  return {"user", "", OrderedJson{{"content", parts}}.dump()};
}

std::vector<std::string> take_image_sources(Message& message) {
  std::vector<std::string> sources;
  if (message.extra_json.empty()) return sources;
  OrderedJson fields = parse_ordered_json(message.extra_json, "a message");
  if (!fields.contains("content") || !fields["content"].is_array()) return sources;
  for (OrderedJson& part : fields["content"]) {
    if (!part.is_object() || part.contains("text")) continue;
    if (const OrderedJson type = part.value("type", OrderedJson("image")); type != "image" && type != "image_url")
      throw Error("a part of a message has the type {}, but only text and images are supported", type.dump());
    std::string& source = sources.emplace_back();
    for (const char* key : {"image", "image_url", "path", "url"}) {
      const OrderedJson& value = part[key].is_object() ? part[key]["url"] : part[key];
      if (value.is_string()) source = value;
    }
    part = {{"type", "image"}};
  }
  message.extra_json = fields.dump();
  return sources;
}

fs::path image_path(std::string_view source, const fs::path& chat_file) {
  constexpr std::string_view kFileUrl = "file://";
  if (source.starts_with("http://") || source.starts_with("https://")) {
    throw Error("{} names the image {}, but hexlm opens no URLs", chat_file.string(), source)
        .with_hint("download it, and name the file.");
  }
  return chat_file.parent_path() / source.substr(source.starts_with(kFileUrl) ? kFileUrl.size() : 0);
}

std::vector<Message> parse_messages(std::string_view json, std::string_view source) {
  OrderedJson document = parse_ordered_json(json, source);
  OrderedJson& list = document.is_object() ? document["messages"] : document;
  if (!list.is_array() || list.empty()) {
    throw Error("{} holds no messages", source)
        .with_hint(R"(write [{{"role": "user", "content": "Hi"}}], or an object with such a list as "messages".)");
  }
  std::vector<Message> messages;
  for (OrderedJson& fields : list) {
    within(fmt::format("{}: messages[{}]", source, messages.size()),
           [&] { messages.push_back(read_message(std::move(fields))); });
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
