#include "api/options_json.hpp"

#include "base/strings.hpp"

namespace hexlm {

OptionReader::OptionReader(const char* json)
    : left_(json == nullptr ? OrderedJson::object() : parse_ordered_json(json, "the options")) {
  if (!left_.is_object()) throw Error("the options must be a JSON object").with_kind(ErrorKind::Usage);
}

OptionReader& OptionReader::document(const std::string& key, std::string& text) {
  if (left_.contains(key) && !left_[key].is_null() && !left_[key].is_string()) left_[key] = left_[key].dump();
  return (*this)(key, text);
}

bool OptionReader::read(const OrderedJson& value, std::map<int32_t, float>& variable) {
  if (!value.is_object()) return false;
  for (const auto& item : value.items()) {
    int32_t token = 0;
    if (!read(OrderedJson::parse(item.key(), nullptr, /*allow_exceptions=*/false), token) ||
        !read(item.value(), variable[token]))
      return false;
  }
  return true;
}

void OptionReader::finish() const {
  if (left_.empty()) return;
  throw Error("there is no option \"{}\"; the nearest are {}", left_.begin().key(),
              format_list(nearest_names(left_.begin().key(), known_, 2)))
      .with_kind(ErrorKind::Usage);
}

#define HEXLM_READ(field) read(#field, options.field);

api::LoadOptions parse_load_options(const char* json) {
  api::LoadOptions options;
  OptionReader read(json);
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HEXLM_READ, backend, threads, parts, qnn_folder, cache_folder, soc, kv_bits,
                                           chunk, lazy, weights, base, config, tokenizer, like, user_tokens, context,
                                           draft_model, full_head))
  read.finish();
  return options;
}

api::ChatOptions parse_chat_options(const char* json) {
  api::ChatOptions options;
  OptionReader read(json);
  read("context", options.context)("max_image_tokens", options.max_image_tokens)("adapter", options.adapter).finish();
  return options;
}

api::ReplyOptions parse_reply_options(const char* json) {
  api::ReplyOptions options;
  OptionReader read(json);
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(
      HEXLM_READ, max_tokens, temperature, top_k, top_p, min_p, repetition_penalty, seed, stop, thinking, tool_choice,
      parallel_tool_calls, drop_old_turns, ignore_eos, speculate, parse_special, keep_special, continue_final_message,
      frequency_penalty, presence_penalty, logit_bias, top_logprobs, full_head, adapter))
  read.document("schema", options.schema).document("tools", options.tools).finish();
  return options;
}

#undef HEXLM_READ

Json call_json(const api::ToolCall& call) {
  return {{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}};
}

Json reply_json(const api::Reply& reply) {
  Json calls = Json::array();
  for (const api::ToolCall& call : reply.tool_calls) calls.push_back(call_json(call));
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"tool_calls", calls},
          {"unfinished_call", reply.unfinished_call ? call_json(*reply.unfinished_call) : Json()},
          {"finish_reason", reply.finish_reason},
          {"prompt_ids", reply.prompt_ids},
          {"ids", reply.ids},
          {"logprobs", reply.logprobs},
          {"reused_tokens", reply.reused_tokens},
          {"images_encoded", reply.images_encoded},
          {"guessed", reply.guessed},
          {"guessed_right", reply.guessed_right},
          {"draft_steps", reply.draft_steps},
          {"prefill_seconds", reply.prefill_seconds},
          {"decode_seconds", reply.decode_seconds}};
}

}  // namespace hexlm
