#pragma once

#include <nlohmann/json.hpp>

#include "server/request.hpp"

namespace hexlm::server {

/// Writes the answer to one request in OpenAI's forms: whole, or as the events of a stream.
class Response {
 public:
  using Send = std::function<void(const Json& event)>;

  /// With `send`, it is a stream. The request must outlive it.
  Response(const Request& request, const std::string& model, Send send = {});

  /// The listener must not outlive this object.
  api::Listener begin_choice();
  void end_choice(const api::Reply& reply);

  Json whole() const;
  void end_stream() const;

 private:
  void note_token(const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest);
  /// With the logprobs that have gathered since the last.
  Json choice(const char* key, Json value, Json finish_reason);
  Json with(Json choices) const;
  void send_call(const api::ToolCall& call);
  Json usage() const;
  void send_delta(const Json& delta, Json finish_reason = nullptr);

  const Request& request_;
  Send send_;
  Json head_;
  Json choices_ = Json::array();
  std::vector<api::Reply> replies_;
  // Of the choice that is being written.
  Json logprobs_;
  size_t characters_ = 0;
  int calls_ = 0;
};

}  // namespace hexlm::server
