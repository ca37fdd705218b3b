#pragma once

#include <hexlm/hexlm.hpp>

#include "base/json.hpp"

namespace hexlm::server {

/// An answer of an error status.
struct Refusal {
  int status = 400;
  std::string message;
  std::string parameter;
  std::string code;

  Json body() const;
};

/// The body of /v1/chat/completions or /v1/completions.
struct Request {
  bool is_chat = true;
  std::string prompt;  // of a chat, its messages as JSON
  api::ReplyOptions options;
  int choices = 1;
  bool streams = false;
  bool streams_usage = false;
  bool wants_logprobs = false;

  /// Throws Refusal, also for any field that would change the answer and is not supported.
  static Request parse(std::string_view body, bool is_chat, const api::ReplyOptions& defaults);
};

}  // namespace hexlm::server
