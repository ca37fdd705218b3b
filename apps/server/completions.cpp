#include "server/completions.hpp"

#include <fmt/format.h>

#include <ctime>
#include <random>

#include "text/utf8.hpp"

namespace hexlm::server {
namespace {

std::string text_of(const api::ScoredToken& token) {
  std::string text;
  utf8::append_repaired(text, token.bytes);
  return text;
}

Json token_json(const api::ScoredToken& token) {
  return {{"token", text_of(token)},
          {"logprob", token.logprob},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
}

Json function_call(const api::ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

Json message_of(const api::Reply& reply) {
  Json message = {{"role", "assistant"}, {"content", reply.text}};
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  for (const api::ToolCall& call : reply.tool_calls) message["tool_calls"].push_back(function_call(call));
  if (reply.unfinished_call) message["tool_calls"].push_back(function_call(*reply.unfinished_call));
  if (reply.text.empty() && message.contains("tool_calls")) message["content"] = nullptr;
  return message;
}

}  // namespace

CompletionResponder::CompletionResponder(const Request& request, const std::string& model, Connection* events)
    : Responder(events), request_(request) {
  std::random_device random;
  head_ = {{"id", fmt::format("{}-{:08x}{:08x}", request.is_chat ? "chatcmpl" : "cmpl", random(), random())},
           {"object", !request.is_chat    ? "text_completion"
                      : events != nullptr ? "chat.completion.chunk"
                                          : "chat.completion"},
           {"created", std::time(nullptr)},
           {"model", model}};
}

void CompletionResponder::note_token(const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest) {
  if (request_.is_chat) {
    Json& alternatives = logprobs_["content"].emplace_back(token_json(chosen))["top_logprobs"] = Json::array();
    for (const api::ScoredToken& token : likeliest) alternatives.push_back(token_json(token));
    return;
  }
  Json& alternatives = logprobs_["top_logprobs"].emplace_back(Json::object());
  for (const api::ScoredToken& token : likeliest) alternatives.emplace(text_of(token), token.logprob);
  logprobs_["tokens"].push_back(text_of(chosen));
  logprobs_["token_logprobs"].push_back(chosen.logprob);
  logprobs_["text_offset"].push_back(characters_);
  characters_ += std::ranges::count_if(chosen.bytes, utf8::starts_character);
}

Json CompletionResponder::choice(const char* key, Json value, Json finish_reason) {
  return {{"index", replies_.size()},
          {key, std::move(value)},
          {"logprobs", std::exchange(logprobs_, {})},
          {"finish_reason", std::move(finish_reason)}};
}

Json CompletionResponder::with(Json choices) const {
  Json json = head_;
  json["choices"] = std::move(choices);
  return json;
}

void CompletionResponder::send_delta(const Json& delta, Json finish_reason) {
  send(with(Json::array({request_.is_chat ? choice("delta", delta, std::move(finish_reason))
                                          : choice("text", delta.value("content", ""), std::move(finish_reason))})));
}

void CompletionResponder::send_call(const api::ToolCall& call) {
  Json entry = function_call(call);
  entry["index"] = calls_++;
  send_delta({{"tool_calls", Json::array({entry})}});
}

api::Listener CompletionResponder::begin_choice() {
  characters_ = calls_ = 0;
  api::Listener listener;
  if (request_.wants_logprobs) listener.on_token = std::bind_front(&CompletionResponder::note_token, this);
  if (stream() == nullptr) return listener;
  if (request_.is_chat) send_delta({{"role", "assistant"}, {"content", ""}});
  listener.on_text = [this](std::string_view piece) { send_delta({{"content", std::string(piece)}}); };
  listener.on_reasoning = [this](std::string_view piece) { send_delta({{"reasoning_content", std::string(piece)}}); };
  listener.on_tool_call = std::bind_front(&CompletionResponder::send_call, this);
  return listener;
}

void CompletionResponder::end_choice(const api::Reply& reply) {
  if (stream() != nullptr) {
    if (reply.unfinished_call) send_call(*reply.unfinished_call);
    send_delta(Json::object(), reply.finish_reason);
  } else {
    choices_.push_back(request_.is_chat ? choice("message", message_of(reply), reply.finish_reason)
                                        : choice("text", reply.text, reply.finish_reason));
  }
  replies_.push_back(reply);
}

/// The prompt counts once.
Json CompletionResponder::usage() const {
  const api::Reply& first = replies_.front();
  size_t written = 0;
  for (const api::Reply& reply : replies_) written += reply.ids.size();
  return {{"prompt_tokens", first.prompt_ids.size()},
          {"completion_tokens", written},
          {"total_tokens", first.prompt_ids.size() + written},
          {"prompt_tokens_details", {{"cached_tokens", first.reused_tokens}}}};
}

Json CompletionResponder::whole() const {
  Json json = with(choices_);
  json["usage"] = usage();
  return json;
}

void CompletionResponder::end_stream(const std::optional<Refusal>& failure) {
  if (failure || request_.streams_usage) send(failure ? failure->body() : whole());
  stream()->send_event("[DONE]");
}

}  // namespace hexlm::server
