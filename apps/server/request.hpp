#pragma once

#include <hexlm/hexlm.hpp>
#include "api/options_json.hpp"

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

[[noreturn]] inline void refuse_field(const std::string& field, std::string_view why) {
  throw Refusal{400, fmt::format("\"{}\" {}", field, why), field};
}

template <class T>
void read_field(const OrderedJson& object, const char* key, T& variable) {
  if (object.contains(key) && !object[key].is_null() && !OptionReader::read(object[key], variable))
    refuse_field(key, "has a value of the wrong type or size");
}

/// Throws Refusal unless it is a JSON object of a bearable size.
OrderedJson parse_body(std::string_view text);

/// Throws Refusal at a field of `neutral` that the body has with another value.
void refuse_unsupported(const OrderedJson& body, const OrderedJson& neutral);

/// The body of /v1/chat/completions or /v1/completions.
struct Request {
  bool is_chat = true;
  std::string model;
  std::string prompt;  // of a chat, its messages as JSON
  api::ReplyOptions options;
  int choices = 1;
  bool streams = false;
  bool streams_usage = false;
  bool wants_logprobs = false;

  /// Throws Refusal, also for any field that would change the answer and is not supported.
  static Request parse(OrderedJson body, bool is_chat, const api::ReplyOptions& defaults);
};

}  // namespace hexlm::server
