#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm {

/// The environment, as huggingface_hub reads it.
struct HubSettings {
  std::string endpoint;  // without a slash at the end
  fs::path cache;
  std::optional<std::string> token;
  bool offline = false;
  long metadata_timeout = 0;  // seconds of silence
  long download_timeout = 0;
  std::optional<std::string> ca_file;
  std::optional<std::string> ca_folder;
  std::optional<std::string> http_proxy;  // libcurl finds the other proxy variables itself

  static HubSettings from_environment();
};

/// A failure that another attempt may not meet.
class TransientError : public Error {
 public:
  explicit TransientError(const Error& error, double wait = 0) : Error(error), wait_(wait) {}

  /// The seconds that the server asked for.
  double wait() const { return wait_; }

 private:
  double wait_;
};

struct HttpReply {
  long status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string redirect;                        // an absolute address, or empty

  bool succeeded() const { return status / 100 == 2; }
  std::string header(const std::string& name) const;
  std::optional<int64_t> number(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  long timeout = 0;    // seconds of silence
  int64_t offset = 0;  // asks for the bytes from here on

  /// Takes the body of a successful reply, piece by piece. Without it, the request is a HEAD.
  std::function<void(const HttpReply&, std::string_view)> receive;

  /// Says that a redirect is itself the answer.
  std::function<bool(const HttpReply&)> is_enough;
};

/// Percent-encodes all but letters, digits, "-._~" and the characters in `keep`.
std::string url_encode(std::string_view text, std::string_view keep = "");

/// Keeps its connections open from one request to the next.
class HttpClient {
 public:
  HttpClient(const HubSettings& settings, Reporter& reporter);

  /// Follows redirects, and shows the token only to the endpoint's own scheme, host and port. Throws if no reply
  /// comes; a reply with any status is returned.
  HttpReply send(const HttpRequest& request);

 private:
  HttpReply send_once(const std::string& url, const HttpRequest& request);

  const HubSettings& settings_;
  Reporter& reporter_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace hexlm
