#pragma once

#include "server/responder.hpp"

namespace hexlm::server {

/// Answers at /v1/chat/completions and /v1/completions.
class CompletionResponder final : public Responder {
 public:
  /// The request must outlive it.
  CompletionResponder(const Request& request, const std::string& model, Connection* events);

  api::Listener begin_choice() override;
  void end_choice(const api::Reply& reply) override;
  Json whole() const override;
  void end_stream(const std::optional<Refusal>& failure) override;

 private:
  void send(const Json& event) const { stream()->send_event(format_json(event, -1)); }
  void note_token(const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest);
  /// With the logprobs that have gathered since the last.
  Json choice(const char* key, Json value, Json finish_reason);
  Json with(Json choices) const;
  void send_call(const api::ToolCall& call);
  Json usage() const;
  void send_delta(const Json& delta, Json finish_reason = nullptr);

  const Request& request_;
  Json head_;
  Json choices_ = Json::array();
  std::vector<api::Reply> replies_;
  // Of the choice that is being written.
  Json logprobs_;
  size_t characters_ = 0;
  int calls_ = 0;
};

}  // namespace hexlm::server
