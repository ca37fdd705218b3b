#pragma once

// Boost 1.74 uses std::exchange without this.
#include <utility>

// The rest.
#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <chrono>

namespace hexlm::server {

/// What the bodies of requests may take of memory, each and together.
struct BodyLimits {
  int64_t each;
  std::atomic<int64_t> room_left;
};

/// One HTTP request and its answer. Reading throws Refusal; writing to a client that is gone or stuck does nothing.
class Connection {
 public:
  using Socket = boost::asio::ip::tcp::socket;

  Connection(Socket socket, BodyLimits& limits);

  void read_head();
  std::string method() const;
  /// Decoded, and without the query.
  std::string path() const;
  /// Empty if there is none.
  std::string header(const char* name) const;
  bool has_header(const char* name) const;
  /// Empty if there is none.
  std::string bearer_token() const;
  std::string read_body();

  void set_header(const char* name, const char* value);
  void answer(int status, std::string_view body, const char* type = "application/json");
  void begin_events();
  void send_event(const std::string& data, const std::string& name = "");
  void end_events();

  bool has_left();
  /// It reads on for a while, since a client that is still sending would never see the answer.
  void finish();
  /// Stops waiting for the client. False if its request is being answered. The only call for another thread.
  bool drop();

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase { Waiting, Answering, Dropped };

  /// The bytes that were parsed.
  size_t read_some(Clock::time_point deadline);
  void send(std::string_view bytes);
  void send_head(int status);
  /// False once the deadline has passed.
  bool await(short events, Clock::time_point deadline);

  Socket socket_;
  BodyLimits& limits_;
  int64_t room_taken_ = 0;
  boost::beast::flat_buffer buffer_;
  boost::beast::http::request_parser<boost::beast::http::dynamic_body> parser_;
  boost::beast::http::response<boost::beast::http::empty_body> response_;
  std::atomic<Phase> phase_ = Phase::Waiting;
  bool is_heard_ = true;
};

}  // namespace hexlm::server
