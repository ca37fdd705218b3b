#include "server/response.hpp"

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

Json usage_of(const api::Reply& reply) {
  return {{"prompt_tokens", reply.prompt_ids.size()},
          {"completion_tokens", reply.ids.size()},
          {"total_tokens", reply.prompt_ids.size() + reply.ids.size()},
          {"prompt_tokens_details", {{"cached_tokens", reply.reused_tokens}}}};
}

}  // namespace

Response::Response(const Request& request, const std::string& model, Send send)
    : request_(request), send_(std::move(send)) {
  std::random_device random;
  head_ = {{"id", fmt::format("{}-{:08x}{:08x}", request.is_chat ? "chatcmpl" : "cmpl", random(), random())},
           {"object", !request.is_chat ? "text_completion"
                      : send_          ? "chat.completion.chunk"
                                       : "chat.completion"},
           {"created", std::time(nullptr)},
           {"model", model}};
  if (send_ && request.is_chat) send_delta({{"role", "assistant"}, {"content", ""}});
}

void Response::note_token(const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest) {
  if (request_.is_chat) {
    Json& rivals = logprobs_["content"].emplace_back(token_json(chosen))["top_logprobs"] = Json::array();
    for (const api::ScoredToken& token : likeliest) rivals.push_back(token_json(token));
    return;
  }
  Json& rivals = logprobs_["top_logprobs"].emplace_back(Json::object());
  for (const api::ScoredToken& token : likeliest) rivals.emplace(text_of(token), token.logprob);
  logprobs_["tokens"].push_back(text_of(chosen));
  logprobs_["token_logprobs"].push_back(chosen.logprob);
  logprobs_["text_offset"].push_back(characters_);
  characters_ += std::ranges::count_if(chosen.bytes, utf8::starts_character);
}

Json Response::with_choice(const char* key, Json value, Json finish_reason) {
  Json json = head_;
  json["choices"].push_back({{"index", 0},
                             {key, std::move(value)},
                             {"logprobs", std::exchange(logprobs_, {})},
                             {"finish_reason", std::move(finish_reason)}});
  return json;
}

void Response::send_delta(const Json& delta, Json finish_reason) {
  send_(request_.is_chat ? with_choice("delta", delta, std::move(finish_reason))
                         : with_choice("text", delta.value("content", ""), std::move(finish_reason)));
}

api::Listener Response::listener() {
  api::Listener listener;
  if (request_.wants_logprobs) listener.on_token = std::bind_front(&Response::note_token, this);
  if (!send_) return listener;
  listener.on_text = [this](std::string_view piece) { send_delta({{"content", std::string(piece)}}); };
  listener.on_reasoning = [this](std::string_view piece) { send_delta({{"reasoning_content", std::string(piece)}}); };
  listener.on_tool_call = [this](const api::ToolCall& call) {
    Json entry = function_call(call);
    entry["index"] = calls_++;
    send_delta({{"tool_calls", Json::array({entry})}});
  };
  return listener;
}

Json Response::whole(const api::Reply& reply) {
  Json message = {{"role", "assistant"},
                  {"content", reply.text.empty() && !reply.tool_calls.empty() ? Json() : Json(reply.text)}};
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  for (const api::ToolCall& call : reply.tool_calls) message["tool_calls"].push_back(function_call(call));
  Json json = request_.is_chat ? with_choice("message", message, reply.finish_reason)
                               : with_choice("text", reply.text, reply.finish_reason);
  json["usage"] = usage_of(reply);
  return json;
}

void Response::end_stream(const api::Reply& reply) {
  send_delta(Json::object(), reply.finish_reason);
  if (!request_.streams_usage) return;
  Json json = head_;
  json.update({{"choices", Json::array()}, {"usage", usage_of(reply)}});
  send_(json);
}

}  // namespace hexlm::server
