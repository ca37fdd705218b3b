#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/files.hpp"

namespace hexlm::test {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;  // by their names in lower case
};

struct Response {
  int status = 200;  // 0 hangs up without a word
  std::map<std::string, std::string> headers;
  std::string body;
  size_t cut_after = SIZE_MAX;  // hangs up after this much of the body
  bool stall = false;           // says nothing until the client gives up
};

/// An HTTP server on a free loopback port, which takes one request a connection.
class LoopbackServer {
 public:
  using Handler = std::function<Response(const Request&)>;

  explicit LoopbackServer(Handler handler, std::string host = "127.0.0.1");
  ~LoopbackServer();

  std::string address() const;  // "127.0.0.1:port"
  std::string url() const { return "http://" + address(); }

  /// Those since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(int connection);

  Handler handler_;
  std::string host_;
  Descriptor listener_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

/// Serves the model "acme/tiny" as the real hub does: a small file after a redirect within the hub, and weights after
/// a redirect to another host.
class MockHub {
 public:
  MockHub();

  static std::string etag_of(const std::string& contents);

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;

  /// May change any response of either host before it is sent.
  std::function<void(const Request&, Response&)> meddle = [](const Request&, Response&) {};

  LoopbackServer storage;
  LoopbackServer front;

 private:
  Response route(const Request& request) const;
  Response contents(const Request& request) const;
  LoopbackServer::Handler meddled(Response (MockHub::*respond)(const Request&) const);
};

}  // namespace hexlm::test
