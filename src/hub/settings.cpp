#include "hub/http.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "base/strings.hpp"

namespace hexlm {
namespace {

std::optional<std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment(name)) return value;
  }
  return std::nullopt;
}

/// Expands a leading "~", which a variable from a Dockerfile or a service file still has.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = first_variable(names).value_or(fallback.string());
  if (path != "~" && !path.starts_with("~/")) return path;
  return environment("HOME").value_or(".") + path.substr(1);
}

bool switch_variable(std::initializer_list<const char*> names) {
  std::string value = first_variable(names).value_or("");
  for (char& letter : value) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

long seconds_variable(const char* name) {
  constexpr long kDefault = 10;
  constexpr double kLongest = 86'400;  // people write "never" as a number that libcurl would reject
  const std::string text = environment(name).value_or("0");
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || std::isnan(seconds) || seconds < 0) {
    throw Error("{} is \"{}\", but must be a number of seconds", name, text);
  }
  return seconds == 0 ? kDefault : std::lround(std::clamp(seconds, 1.0, kLongest));
}

std::optional<std::string> find_token(const fs::path& home) {
  if (switch_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return std::nullopt;
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  std::error_code ignored;
  if (token.empty() && fs::is_regular_file(file, ignored)) token = read_text(file);
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
  if (token.empty()) return std::nullopt;
  return token;
}

std::string find_endpoint() {
  std::string endpoint = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw Error("HF_ENDPOINT is \"{}\", but must begin with https:// or http://", endpoint);
  }
  return endpoint;
}

/// The libcurl in a wheel knows only where Debian keeps them.
std::optional<std::string> certificates() {
  if (auto named = first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"})) return named;
  for (const char* file :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code ignored; fs::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path home = path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  return {
      .endpoint = find_endpoint(),
      .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .token = find_token(home),
      .offline = switch_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .metadata_timeout = seconds_variable("HF_HUB_ETAG_TIMEOUT"),
      .download_timeout = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT"),
      .ca_file = certificates(),
      .ca_folder = environment("SSL_CERT_DIR"),
      .http_proxy = first_variable({"http_proxy", "HTTP_PROXY"}),
  };
}

}  // namespace hexlm
