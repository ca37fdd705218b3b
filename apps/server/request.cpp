#include "server/request.hpp"

#include "api/options_json.hpp"

namespace hexlm::server {
namespace {

[[noreturn]] void refuse(const std::string& field, std::string_view why) {
  throw Refusal{400, fmt::format("\"{}\" {}", field, why), field};
}

template <class T>
void read_field(const OrderedJson& object, const char* key, T& variable) {
  if (object.contains(key) && !object[key].is_null() && !OptionReader::read(object[key], variable))
    refuse(key, "has a value of the wrong type or size");
}

void refuse_unsupported(const OrderedJson& body) {
  static const OrderedJson neutral = {{"n", 1},
                                      {"best_of", 1},
                                      {"frequency_penalty", 0},
                                      {"presence_penalty", 0},
                                      {"echo", false},
                                      {"suffix", ""},
                                      {"logit_bias", OrderedJson::object()},
                                      {"functions", OrderedJson::array()},
                                      {"modalities", {"text"}}};
  for (const auto& item : neutral.items()) {
    if (const OrderedJson value = body.value(item.key(), OrderedJson()); !value.is_null() && value != item.value())
      refuse(item.key(), "is supported only as " + item.value().dump());
  }
}

std::string schema_of(OrderedJson format) {
  if (format.is_null()) return "";
  const OrderedJson type = format.is_object() ? format.value("type", OrderedJson()) : OrderedJson();
  if (type == "text") return "";
  if (type == "json_object") return R"({"type": "object"})";
  if (type != "json_schema" || !format["json_schema"].contains("schema"))
    refuse("response_format",
           R"(must have the type "text" or "json_object", or "json_schema" with a "json_schema" that has a "schema")");
  return format["json_schema"]["schema"].dump();
}

void read_chat(OrderedJson& body, Request& request) {
  api::ReplyOptions& options = request.options;
  if (!body["messages"].is_array() || body["messages"].empty())
    refuse("messages", "must be a list of at least one message");
  for (const OrderedJson& message : body["messages"]) {
    const std::array roles = {"system", "developer", "user", "assistant", "tool"};
    if (!message.contains("role") || std::ranges::count(roles, message["role"]) == 0)
      refuse("messages", "must each have the role system, developer, user, assistant or tool");
  }
  request.prompt = body["messages"].dump();
  read_field(body, "max_completion_tokens", options.max_tokens);
  read_field(body, "logprobs", request.wants_logprobs);
  read_field(body, "top_logprobs", options.top_logprobs);
  read_field(body, "parallel_tool_calls", options.parallel_tool_calls);
  if (!body["tools"].is_null()) options.tools = body["tools"].dump();
  if (OrderedJson& choice = body["tool_choice"]; choice.contains("function")) {
    read_field(choice["function"], "name", options.tool_choice);
    if (options.tool_choice == "auto" || options.tool_choice == "none" || options.tool_choice == "required")
      refuse("tool_choice", R"(needs a "function" with a "name" other than auto, none and required)");
  } else {
    read_field(body, "tool_choice", options.tool_choice);
  }
  if (!body["reasoning_effort"].is_null()) options.thinking = body["reasoning_effort"] != "none";
  const OrderedJson& switches = body["chat_template_kwargs"];
  if (switches.size() > switches.count("enable_thinking"))
    refuse("chat_template_kwargs", "may have only enable_thinking");
  read_field(switches, "enable_thinking", options.thinking);
}

void read_completion(OrderedJson& body, Request& request) {
  const OrderedJson prompt =
      body["prompt"].is_array() && body["prompt"].size() == 1 ? body["prompt"][0] : body["prompt"];
  if (!prompt.is_string()) refuse("prompt", "must be one string");
  request.prompt = prompt;
  request.wants_logprobs = !body["logprobs"].is_null();
  read_field(body, "logprobs", request.options.top_logprobs);
  if (!request.options.max_tokens) request.options.max_tokens = 16;  // as OpenAI has it
}

}  // namespace

Json Refusal::body() const {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  return {{"error", {{"message", message}, {"type", type}, {"param", or_null(parameter)}, {"code", or_null(code)}}}};
}

Request Request::parse(std::string_view text, bool is_chat) {
  OrderedJson body = parse_ordered_json(text, "the request");
  if (!body.is_object()) throw Refusal{400, "the request must be a JSON object"};
  refuse_unsupported(body);
  Request request{.is_chat = is_chat,
                  .options = {.schema = schema_of(body["response_format"]), .drop_old_turns = false}};
  api::ReplyOptions& options = request.options;
  read_field(body, "max_tokens", options.max_tokens);
  read_field(body, "temperature", options.temperature);
  read_field(body, "top_p", options.top_p);
  read_field(body, "top_k", options.top_k);
  read_field(body, "min_p", options.min_p);
  read_field(body, "repetition_penalty", options.repetition_penalty);
  read_field(body, "seed", options.seed);
  read_field(body, "stop", options.stop);
  read_field(body, "ignore_eos", options.ignore_eos);
  read_field(body, "stream", request.streams);
  read_field(body["stream_options"], "include_usage", request.streams_usage);
  (is_chat ? read_chat : read_completion)(body, request);
  return request;
}

}  // namespace hexlm::server
