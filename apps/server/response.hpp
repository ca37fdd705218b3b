#pragma once

#include <nlohmann/json.hpp>

#include "server/request.hpp"

namespace hexlm::server {

/// Writes one answer in OpenAI's forms: whole, or as the events of a stream.
class Response {
 public:
  using Send = std::function<void(const Json& event)>;

  /// With `send`, the first event goes out at once. The request must outlive it.
  Response(const Request& request, const std::string& model, Send send = {});

  /// It must not outlive this object.
  api::Listener listener();

  Json whole(const api::Reply& reply);
  void end_stream(const api::Reply& reply);

 private:
  void note_token(const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest);
  /// With the logprobs that have gathered since the last.
  Json with_choice(const char* key, Json value, Json finish_reason);
  void send_delta(const Json& delta, Json finish_reason = nullptr);

  const Request& request_;
  Send send_;
  Json head_;
  Json logprobs_;
  size_t characters_ = 0;
  int calls_ = 0;
};

}  // namespace hexlm::server
