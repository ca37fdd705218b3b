#include "hub/http.hpp"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <charconv>
#include <exception>

namespace hexlm {
namespace {

constexpr int kMaxRedirects = 10;

/// "https://host:port".
std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find_first_of("/?#", url.find("://") + 3));
}

/// For messages: a password in the address is left out.
std::string_view host_of(std::string_view url) {
  const std::string_view origin = origin_of(url);
  return origin.substr(origin.find_last_of("/@") + 1);
}

/// What libcurl's callbacks share. No exception may pass through libcurl, so one waits here until it returns.
struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  Reporter& reporter;
  HttpReply reply;
  std::exception_ptr failure;

  template <class Action>
  bool attempt(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) reply.headers.clear();  // those before were a proxy's
    const size_t colon = line.find(':');
    const size_t start = line.find_first_not_of(" \t\r\n", colon + 1);
    if (colon == std::string_view::npos || start == std::string_view::npos) return;
    std::string name(line.substr(0, colon));
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    reply.headers[name] = line.substr(start, line.find_last_not_of(" \t\r\n") + 1 - start);
  }

  void take_body(std::string_view piece) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
    if (reply.succeeded() && request.receive) request.receive(reply, piece);
  }

  template <void (Transfer::*Take)(std::string_view)>
  static size_t on_data(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { (transfer.*Take)({data, size}); }) ? size : 0;
  }

  // Called every second even if nothing arrives.
  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.reporter.check_cancelled(); }) ? 0 : 1;
  }
};

[[noreturn]] void fail_transfer(CURLcode code, std::string_view url, std::string_view detail) {
  const Error error("the connection to {} failed: {}", host_of(url),
                    detail.empty() ? curl_easy_strerror(code) : detail);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw error.with_hint("set SSL_CERT_FILE to a file with the certificates that your network uses.");
  }
  throw TransientError(error.with_hint("check the network, HTTPS_PROXY and HF_ENDPOINT. A download will resume."));
}

CURL* new_curl() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) throw Error("libcurl cannot start");
  return curl;
}

}  // namespace

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<int64_t> HttpReply::number(const std::string& name) const {
  const std::string text = header(name);
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value >= 0 ? std::optional(value) : std::nullopt;
}

std::string url_encode(std::string_view text, std::string_view keep) {
  constexpr std::string_view kUnreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string encoded;
  for (const char letter : text) {
    const bool plain =
        kUnreserved.find(letter) != std::string_view::npos || keep.find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

HttpClient::HttpClient(const HubSettings& settings, Reporter& reporter)
    : settings_(settings), reporter_(reporter), curl_(new_curl(), curl_easy_cleanup) {}

HttpReply HttpClient::send(const HttpRequest& request) {
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpReply reply = send_once(url, request);
    if (reply.redirect.empty() || (request.is_enough && request.is_enough(reply))) return reply;
    if (!reply.redirect.starts_with("https://") && !reply.redirect.starts_with("http://")) {
      throw Error("{} redirects to an address that is not HTTP", host_of(url));
    }
    url = std::move(reply.redirect);
  }
  throw Error("{} redirects more than {} times", host_of(request.url), kMaxRedirects);
}

HttpReply HttpClient::send_once(const std::string& url, const HttpRequest& request) {
  reporter_.check_cancelled();
  CURL* curl = curl_.get();
  const auto set = [curl](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
  Transfer transfer{curl, request, reporter_};
  std::array<char, CURL_ERROR_SIZE> detail{};

  curl_easy_reset(curl);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_NOBODY, request.receive ? 0L : 1L);
  set(CURLOPT_USERAGENT, "hexlm/" HEXLM_VERSION);
  if (request.offset > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  if (settings_.token && origin_of(url) == origin_of(settings_.endpoint)) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, settings_.token->c_str());
  }
  if (settings_.ca_file) set(CURLOPT_CAINFO, settings_.ca_file->c_str());
  if (settings_.ca_folder) set(CURLOPT_CAPATH, settings_.ca_folder->c_str());
  if (settings_.http_proxy && url.starts_with("http://")) set(CURLOPT_PROXY, settings_.http_proxy->c_str());

  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, request.timeout);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.timeout);
  set(CURLOPT_BUFFERSIZE, 512L << 10);
  set(CURLOPT_ERRORBUFFER, detail.data());

  set(CURLOPT_HEADERFUNCTION, &Transfer::on_data<&Transfer::take_header>);
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_data<&Transfer::take_body>);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  set(CURLOPT_NOPROGRESS, 0L);
  for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) set(option, &transfer);

  const CURLcode code = curl_easy_perform(curl);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.reply.redirect = redirect;
  curl_easy_reset(curl);  // the handle outlives the locals that it points to

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) fail_transfer(code, url, detail.data());
  return std::move(transfer.reply);
}

}  // namespace hexlm
