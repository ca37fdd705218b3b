#pragma once

#include "server/request.hpp"

namespace hexlm::server {

/// The body of /v1/embeddings.
struct EmbeddingRequest {
  std::vector<std::string> texts;
  api::EmbedOptions options;
  bool wants_base64 = false;

  /// Throws Refusal.
  static EmbeddingRequest parse(std::string_view body);

  Json response(const api::Embeddings& embeddings, const std::string& model) const;
};

}  // namespace hexlm::server
