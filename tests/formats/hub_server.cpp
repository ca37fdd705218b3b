#include "formats/hub_server.hpp"

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <sstream>

#include "base/error.hpp"

namespace hexlm::test {
namespace {

Request parse_request(const std::string& text) {
  std::istringstream lines(text);
  Request request;
  std::string line;
  lines >> request.method >> request.path;
  std::getline(lines, line);
  while (std::getline(lines, line, '\r') && lines.get() == '\n' && !line.empty()) {
    std::string name = line.substr(0, line.find(':'));
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    request.headers[name] = line.substr(std::min(name.size() + 2, line.size()));
  }
  return request;
}

std::string last_segment(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

LoopbackServer::LoopbackServer(Handler handler, std::string host)
    : handler_(std::move(handler)), host_(std::move(host)), listener_(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in local{};
  local.sin_family = AF_INET;
  local.sin_addr.s_addr = ::inet_addr(host_.c_str());
  socklen_t size = sizeof(local);
  auto* generic = reinterpret_cast<sockaddr*>(&local);
  if (::bind(listener_.get(), generic, size) != 0 || ::listen(listener_.get(), 16) != 0 ||
      ::getsockname(listener_.get(), generic, &size) != 0) {
    throw Error("cannot listen on the loopback interface");
  }
  port_ = ntohs(local.sin_port);
  thread_ = std::thread([this] {
    while (!stopping_) {
      pollfd waiting = {listener_.get(), POLLIN, 0};
      if (::poll(&waiting, 1, 10) > 0) serve(Descriptor(::accept(listener_.get(), nullptr, nullptr)).get());
    }
  });
}

LoopbackServer::~LoopbackServer() {
  stopping_ = true;
  thread_.join();
}

std::string LoopbackServer::address() const { return fmt::format("{}:{}", host_, port_); }

std::vector<Request> LoopbackServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::serve(int connection) {
  std::string text;
  std::array<char, 4096> block{};
  while (text.find("\r\n\r\n") == std::string::npos) {
    const ssize_t count = ::recv(connection, block.data(), block.size(), 0);
    if (count <= 0) return;
    text.append(block.data(), count);
  }
  const Request request = parse_request(text);
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }

  Response response = handler_(request);
  if (response.stall) ::recv(connection, block.data(), block.size(), 0);
  if (response.stall || response.status == 0) return;
  response.headers.emplace("Content-Length", std::to_string(response.body.size()));
  text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", response.status);
  for (const auto& [name, value] : response.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (request.method != "HEAD") text += response.body.substr(0, response.cut_after);
  ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

MockHub::MockHub() : storage(meddled(&MockHub::contents), "127.0.0.2"), front(meddled(&MockHub::route)) {}

LoopbackServer::Handler MockHub::meddled(Response (MockHub::*respond)(const Request&) const) {
  return [this, respond](const Request& request) {
    Response response = (this->*respond)(request);
    meddle(request, response);
    return response;
  };
}

std::string MockHub::etag_of(const std::string& contents) {
  const bool is_large = contents.size() > 1000;
  const std::string hashed = is_large ? contents : "blob " + std::to_string(contents.size()) + '\0' + contents;
  std::vector<unsigned char> hash(is_large ? SHA256_DIGEST_LENGTH : SHA_DIGEST_LENGTH);
  (is_large ? SHA256 : SHA1)(reinterpret_cast<const unsigned char*>(hashed.data()), hashed.size(), hash.data());
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

Response MockHub::contents(const Request& request) const {
  const std::string& body = files.at(last_segment(request.path));
  const bool in_storage = request.path.starts_with("/storage/");
  Response response{200, {{"ETag", in_storage ? "\"not-the-hubs\"" : "W/\"" + etag_of(body) + "\""}}, body};
  if (!in_storage) response.headers["X-Repo-Commit"] = commit;
  if (request.headers.contains("range")) {
    const size_t offset = std::stoul(request.headers.at("range").substr(std::string_view("bytes=").size()));
    response.status = 206;
    response.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", offset, body.size() - 1, body.size());
    response.body.erase(0, offset);
  }
  return response;
}

Response MockHub::route(const Request& request) const {
  const std::string name = last_segment(request.path);
  if (request.path.find("/acme/tiny/") == std::string::npos) return {401};
  if (request.path.find("/api/models/") != std::string::npos) {
    if (name != "main" && name != "refs%2Fpr%2F1" && name != commit)
      return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    std::vector<std::string> siblings;
    for (const auto& file : files) siblings.push_back(fmt::format(R"({{"rfilename": "{}"}})", file.first));
    return {200, {}, fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit, fmt::join(siblings, ","))};
  }
  if (!files.contains(name)) return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
  if (request.path.find("/api/resolve-cache/") != std::string::npos) return contents(request);

  Response redirect{307, {{"X-Repo-Commit", commit}, {"X-Linked-ETag", '"' + etag_of(files.at(name)) + '"'}}, "moved"};
  redirect.headers["Location"] = fmt::format("/api/resolve-cache/models/acme/tiny/{}/{}", commit, name);
  if (name.ends_with(".safetensors")) {
    redirect.status = 302;
    redirect.headers["Location"] = fmt::format("{}/storage/{}", storage.url(), name);
    redirect.headers["X-Linked-Size"] = std::to_string(files.at(name).size());
  }
  return redirect;
}

}  // namespace hexlm::test
