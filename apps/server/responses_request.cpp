#include "server/responses.hpp"

namespace hexlm::server {
namespace {

/// Fields that would change the answer, and the values with which they do not.
constexpr std::string_view kUnsupportedInResponses = R"({
  "background": false, "conversation": null, "prompt": null, "max_tool_calls": null, "top_logprobs": 0, "n": 1,
  "context_management": [], "messages": null, "response_format": null, "max_tokens": null,
  "max_completion_tokens": null, "logprobs": false
})";

OrderedJson field_of(const OrderedJson& object, const char* key) {
  return object.is_object() ? object.value(key, OrderedJson()) : OrderedJson();
}

/// A text, or a list of a chat's parts if it has a picture.
OrderedJson chat_content(const OrderedJson& content) {
  if (content.is_string()) return content;
  if (!content.is_array()) refuse_field("input", "has an item whose content is neither a text nor a list of parts");
  OrderedJson parts = OrderedJson::array();
  bool has_image = false;
  for (const OrderedJson& part : content) {
    const OrderedJson type = field_of(part, "type");
    if (type == "input_image" && field_of(part, "image_url").is_string()) {
      has_image = true;
      parts.push_back({{"type", "image_url"}, {"image_url", {{"url", part["image_url"]}}}});
    } else if ((type == "input_text" || type == "output_text" || type == "reasoning_text") &&
               field_of(part, "text").is_string()) {
      parts.push_back({{"type", "text"}, {"text", part["text"]}});
    } else {
      refuse_field("input", fmt::format("has a part of the type {}, but only text and images with a data URL are taken",
                                        type.dump()));
    }
  }
  return !has_image && parts.size() == 1 ? parts[0]["text"] : parts;
}

/// Reasoning, text and calls are items of their own, but one message to a chat template.
OrderedJson& answer_in(OrderedJson& messages, bool may_have_text) {
  const OrderedJson no_text = "";
  const bool goes_on = !messages.empty() && messages.back()["role"] == "assistant" &&
                       (may_have_text || messages.back()["content"] == no_text);
  if (!goes_on) messages.push_back({{"role", "assistant"}, {"content", ""}});
  return messages.back();
}

void add_to_chat(const OrderedJson& item, OrderedJson& messages) {
  const auto text_of = [&](const char* key) {
    if (!field_of(item, key).is_string())
      refuse_field("input", fmt::format("has an item without the text \"{}\"", key));
    return item[key];
  };
  const OrderedJson type = field_of(item, "type");
  if (type == "function_call") {
    answer_in(messages, true)["tool_calls"].push_back(
        {{"id", text_of("call_id")},
         {"type", "function"},
         {"function", {{"name", text_of("name")}, {"arguments", text_of("arguments")}}}});
  } else if (type == "function_call_output") {
    messages.push_back(
        {{"role", "tool"}, {"tool_call_id", text_of("call_id")}, {"content", chat_content(field_of(item, "output"))}});
  } else if (type == "reasoning") {
    if (const OrderedJson content = field_of(item, "content"); content.size() == 1)
      answer_in(messages, false)["reasoning_content"] = chat_content(content);
  } else if (!type.is_null() && type != "message") {
    refuse_field("input", fmt::format("has an item of the type {}, which is not supported", type.dump()));
  } else if (const OrderedJson role = text_of("role"); role == "assistant") {
    answer_in(messages, false)["content"] = chat_content(field_of(item, "content"));
  } else if (role == "user" || role == "system" || role == "developer") {
    messages.push_back({{"role", role}, {"content", chat_content(field_of(item, "content"))}});
  } else {
    refuse_field("input", "has a message whose role is not user, assistant, system or developer");
  }
}

/// A chat has a function's fields one level down.
OrderedJson nested_function(OrderedJson tool, const char* field) {
  if (field_of(tool, "type") != "function" || !field_of(tool, "name").is_string())
    refuse_field(field, R"(takes only the type "function", with a "name" beside it)");
  OrderedJson function = OrderedJson::object();
  for (const auto& item : tool.items()) {
    if (item.key() != "type" && !item.value().is_null()) function[item.key()] = item.value();
  }
  return {{"type", "function"}, {"function", function}};
}

OrderedJson read_items(OrderedJson& body, ResponseStore& store) {
  std::string previous;
  read_field(body, "previous_response_id", previous);
  OrderedJson items = OrderedJson::array();
  if (!previous.empty()) {
    const ResponseStore::Entry entry = store.find(previous);
    items = OrderedJson::parse(entry.items);
    if (body["model"].is_null()) body["model"] = OrderedJson::parse(entry.response)["model"];
  }
  OrderedJson input = std::exchange(body["input"], {});
  if (input.is_string()) input = OrderedJson::array({{{"role", "user"}, {"content", input}}});
  if (!input.is_array() || input.empty()) refuse_field("input", "must be a text, or a list of at least one item");
  items.insert(items.end(), input.begin(), input.end());
  return items;
}

void rename_settings(OrderedJson& body) {
  if (!body["reasoning"].is_null() && !body["reasoning"].is_object()) refuse_field("reasoning", "must be an object");
  if (const OrderedJson& text = body["text"]; text.size() > text.count("format") + text.count("verbosity"))
    refuse_field("text", R"(must be an object with a "format")");
  body["max_tokens"] = OrderedJson(body["max_output_tokens"]);
  body["reasoning_effort"] = field_of(body["reasoning"], "effort");
  body["response_format"] = field_of(body["text"], "format");
  if (!body["tools"].is_array() && !body["tools"].is_null()) refuse_field("tools", "must be a list");
  for (OrderedJson& tool : body["tools"]) tool = nested_function(tool, "tools");
  if (OrderedJson& choice = body["tool_choice"]; choice.is_object()) choice = nested_function(choice, "tool_choice");
}

}  // namespace

ResponsesRequest ResponsesRequest::parse(OrderedJson body, const api::ReplyOptions& defaults, ResponseStore& store) {
  static const OrderedJson neutral = OrderedJson::parse(kUnsupportedInResponses);
  refuse_unsupported(body, neutral);
  if (const OrderedJson include = body["include"];
      std::count(include.begin(), include.end(), "message.output_text.logprobs") > 0)
    refuse_field("include", "cannot have logprobs, which /v1/chat/completions gives");
  ResponsesRequest request = {.items = read_items(body, store)};
  read_field(body, "store", request.is_stored);
  request.echoed = {{"tools", Json::array()},
                    {"tool_choice", "auto"},
                    {"truncation", "disabled"},
                    {"metadata", Json::object()},
                    {"text", {{"format", {{"type", "text"}}}}}};
  for (const char* key : {"instructions", "max_output_tokens", "metadata", "previous_response_id", "reasoning", "text",
                          "tool_choice", "tools", "truncation"}) {
    if (!body[key].is_null() || !request.echoed.contains(key)) request.echoed[key] = Json::parse(body[key].dump());
  }
  const bool truncates = request.echoed["truncation"] == "auto";
  if (!truncates && request.echoed["truncation"] != "disabled")
    refuse_field("truncation", R"(must be "auto" or "disabled")");

  std::optional<std::string> instructions;
  read_field(body, "instructions", instructions);
  OrderedJson messages = OrderedJson::array();
  if (instructions) messages.push_back({{"role", "system"}, {"content", *instructions}});
  for (const OrderedJson& item : request.items) add_to_chat(item, messages);
  body["messages"] = std::move(messages);
  rename_settings(body);
  request.chat = Request::parse(std::move(body), /*is_chat=*/true, defaults);
  request.chat.options.drop_old_turns = truncates;
  return request;
}

}  // namespace hexlm::server
