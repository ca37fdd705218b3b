#include "server/request.hpp"

#include "api/options_json.hpp"

namespace hexlm::server {
namespace {

/// Fields of OpenAI, vLLM and llama.cpp that would change the answer, and the values with which they do not.
constexpr std::string_view kUnsupported = R"({
  "best_of": 1, "echo": false, "suffix": "", "functions": [], "function_call": "none", "modalities": ["text"],
  "audio": null, "web_search_options": null,
  "grammar": "", "guided_grammar": "", "guided_regex": "", "guided_choice": [], "structural_tag": null,
  "min_tokens": 0, "n_predict": -1, "stop_token_ids": [], "include_stop_str_in_output": false, "bad_words": [],
  "allowed_token_ids": null, "use_beam_search": false, "length_penalty": 1, "truncate_prompt_tokens": null,
  "prompt_logprobs": null, "chat_template": null, "documents": [], "lora": [],
  "typical_p": 1, "tfs_z": 1, "top_a": 0, "top_n_sigma": -1, "mirostat": 0, "dynatemp_range": 0, "dry_multiplier": 0,
  "xtc_probability": 0
})";

/// Null for any text.
OrderedJson schema_of_format(OrderedJson format) {
  const OrderedJson type = format.is_object() ? format.value("type", OrderedJson()) : OrderedJson();
  if (format.is_null()) return nullptr;
  if (type != "text" && type != "json_object" && type != "json_schema")
    refuse_field("response_format", R"(must have the type "text", "json_object" or "json_schema")");
  const OrderedJson wrapper = format["json_schema"];
  OrderedJson schema = wrapper.contains("schema") ? wrapper["schema"] : format["schema"];
  if (schema.is_null() && (type == "json_schema" || !wrapper.is_null()))
    refuse_field("response_format", R"(needs a "json_schema" that has a "schema")");
  if (type == "text" && !schema.is_null()) refuse_field("response_format", R"(has a schema, but the type "text")");
  if (type == "text" || !schema.is_null()) return schema;
  return {{"type", "object"}};
}

/// Under OpenAI's name for it, or one of vLLM's and llama.cpp's.
std::string schema_of(OrderedJson& body) {
  const OrderedJson structured = body["structured_outputs"];
  for (const auto& item : structured.items()) {
    if (item.key() != "json" && !item.value().is_null()) refuse_field("structured_outputs", R"(may have only "json")");
  }
  std::string found;
  const auto take = [&](const char* field, const OrderedJson& schema) {
    if (schema.is_null()) return;
    if (!found.empty()) refuse_field(field, "is a second schema");
    found = schema.is_string() ? schema.get<std::string>() : schema.dump();
    if (found.empty()) refuse_field(field, "is empty");
  };
  take("response_format", schema_of_format(body["response_format"]));
  take("guided_json", body["guided_json"]);
  take("json_schema", body["json_schema"]);
  if (structured.contains("json")) take("structured_outputs", structured["json"]);
  return found;
}

void read_chat(OrderedJson& body, Request& request) {
  api::ReplyOptions& options = request.options;
  if (!body["messages"].is_array() || body["messages"].empty())
    refuse_field("messages", "must be a list of at least one message");
  for (const OrderedJson& message : body["messages"]) {
    const std::array roles = {"system", "developer", "user", "assistant", "tool"};
    if (!message.contains("role") || std::ranges::count(roles, message["role"]) == 0)
      refuse_field("messages", "must each have the role system, developer, user, assistant or tool");
  }
  request.prompt = body["messages"].dump();
  read_field(body, "max_completion_tokens", options.max_tokens);
  read_field(body, "logprobs", request.wants_logprobs);
  options.full_head = request.wants_logprobs;
  read_field(body, "top_logprobs", options.top_logprobs);
  read_field(body, "parallel_tool_calls", options.parallel_tool_calls);
  read_field(body, "continue_final_message", options.continue_final_message);
  if (body["add_generation_prompt"] == options.continue_final_message)
    refuse_field("add_generation_prompt", R"(must be the opposite of "continue_final_message")");
  if (!body["tools"].is_null()) options.tools = body["tools"].dump();
  if (OrderedJson& choice = body["tool_choice"]; choice.contains("function")) {
    read_field(choice["function"], "name", options.tool_choice);
    if (options.tool_choice == "auto" || options.tool_choice == "none" || options.tool_choice == "required")
      refuse_field("tool_choice", R"(needs a "function" with a "name" other than auto, none and required)");
  } else {
    read_field(body, "tool_choice", options.tool_choice);
  }
  if (!body["reasoning_effort"].is_null()) options.thinking = body["reasoning_effort"] != "none";
  const OrderedJson& switches = body["chat_template_kwargs"];
  if (switches.size() > switches.count("enable_thinking"))
    refuse_field("chat_template_kwargs", "may have only enable_thinking");
  read_field(switches, "enable_thinking", options.thinking);
}

void read_completion(OrderedJson& body, Request& request) {
  const OrderedJson prompt =
      body["prompt"].is_array() && body["prompt"].size() == 1 ? body["prompt"][0] : body["prompt"];
  if (!prompt.is_string()) refuse_field("prompt", "must be one string");
  request.prompt = prompt;
  if (body["continue_final_message"] == true) refuse_field("continue_final_message", "goes only with a chat");
  request.options.full_head = request.wants_logprobs = !body["logprobs"].is_null();
  read_field(body, "logprobs", request.options.top_logprobs);
  if (!request.options.max_tokens) request.options.max_tokens = 16;  // as OpenAI has it
}

}  // namespace

Json Refusal::body() const {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  return {{"error", {{"message", message}, {"type", type}, {"param", or_null(parameter)}, {"code", or_null(code)}}}};
}

OrderedJson parse_body(std::string_view text) {
  constexpr int kMostValues = 1'000'000;  // each takes a hundred bytes once it is parsed
  if (std::ranges::count_if(text, [](char letter) { return letter == ',' || letter == '[' || letter == '{'; }) >
      kMostValues)
    throw Refusal{413, fmt::format("the request has more than {} commas and opening brackets", kMostValues)};
  OrderedJson body = parse_ordered_json(text, "the request");
  if (!body.is_object()) throw Refusal{400, "the request must be a JSON object"};
  return body;
}

void refuse_unsupported(const OrderedJson& body, const OrderedJson& neutral) {
  for (const auto& item : neutral.items()) {
    if (const OrderedJson value = body.value(item.key(), OrderedJson()); !value.is_null() && value != item.value())
      refuse_field(item.key(),
                   item.value().is_null() ? "is not supported" : "is supported only as " + item.value().dump());
  }
}

Request Request::parse(OrderedJson body, bool is_chat, const api::ReplyOptions& defaults) {
  constexpr int kMostChoices = 128;
  static const OrderedJson neutral = OrderedJson::parse(kUnsupported);
  refuse_unsupported(body, neutral);
  Request request{.is_chat = is_chat, .options = defaults};
  api::ReplyOptions& options = request.options;
  if (body["model"].is_string()) request.model = body["model"];
  options.schema = schema_of(body);
  options.drop_old_turns = false;
  options.keep_special = body["skip_special_tokens"] == false;
  read_field(body, "n", request.choices);
  if (request.choices < 1 || request.choices > kMostChoices)
    refuse_field("n", fmt::format("must be from 1 to {}", kMostChoices));
  read_field(body, "max_tokens", options.max_tokens);
  read_field(body, "temperature", options.temperature);
  read_field(body, "top_p", options.top_p);
  read_field(body, "top_k", options.top_k);
  if (options.top_k == -1) options.top_k = 0;  // as vLLM turns it off
  read_field(body, "min_p", options.min_p);
  read_field(body, "repeat_penalty", options.repetition_penalty);
  read_field(body, "repetition_penalty", options.repetition_penalty);
  if (options.repetition_penalty != 1 && !body["repeat_last_n"].is_null() && body["repeat_last_n"] != -1)
    refuse_field("repeat_last_n", "is supported only as -1");
  read_field(body, "frequency_penalty", options.frequency_penalty);
  read_field(body, "presence_penalty", options.presence_penalty);
  read_field(body, "logit_bias", options.logit_bias);
  read_field(body, "seed", options.seed);
  read_field(body, "stop", options.stop);
  read_field(body, "ignore_eos", options.ignore_eos);
  read_field(body, "stream", request.streams);
  read_field(body["stream_options"], "include_usage", request.streams_usage);
  (is_chat ? read_chat : read_completion)(body, request);
  return request;
}

}  // namespace hexlm::server
