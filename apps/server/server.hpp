#pragma once

#include <hexlm/hexlm.hpp>

#include "base/progress.hpp"

namespace hexlm::server {

struct Settings {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;
  std::string name;
  int parallel = 2;
  int queue = 16;
  int64_t body_bytes = 32'000'000;
  api::ChatOptions chat;
  api::ReplyOptions defaults;  // for what a request leaves out
};

/// Until the reporter is cancelled. `on_ready` gets the base URL.
void serve(const api::Model& model, const Settings& settings, Reporter& reporter,
           const std::function<void(const std::string&)>& on_ready);

}  // namespace hexlm::server
