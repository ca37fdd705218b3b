#include "server/connection.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <boost/beast/core/buffers_to_string.hpp>
#include <sstream>

#include "base/strings.hpp"
#include "server/request.hpp"

namespace hexlm::server {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;

constexpr size_t kMostHeadBytes = 32'000;
constexpr size_t kSmallBodyBytes = 100'000;  // for which there is always room
constexpr std::chrono::seconds kPatience(10);
constexpr std::chrono::microseconds kTimePerBodyByte(100);  // 10 kB/s

[[noreturn]] void refuse_long_head() {
  throw Refusal{431, fmt::format("the request's headers have more than {} bytes", kMostHeadBytes)};
}

[[noreturn]] void refuse_dropped() { throw Refusal{503, "the server is stopping, or has too many connections"}; }

}  // namespace

Connection::Connection(Socket socket, BodyLimits& limits)
    : socket_(std::move(socket)), limits_(limits), buffer_(2 * kMostHeadBytes) {
  socket_.non_blocking(true);
  socket_.set_option(asio::ip::tcp::no_delay(true));
  parser_.header_limit(kMostHeadBytes);
  parser_.body_limit(INT64_MAX);  // or a large body would be refused before a wrong key is
}

void Connection::read_head() {
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (size_t bytes = 0; !parser_.is_header_done();) {
    bytes += read_some(deadline);
    if (bytes > kMostHeadBytes) refuse_long_head();  // the parser counts only what it has not yet taken
  }
}

std::string Connection::method() const { return std::string(parser_.get().method_string()); }

std::string Connection::path() const {
  const std::string target(parser_.get().target());
  return percent_decoded(target.substr(0, target.find('?')));
}

std::string Connection::header(const char* name) const { return std::string(parser_.get()[name]); }

bool Connection::has_header(const char* name) const { return parser_.get().count(name) > 0; }

std::string Connection::bearer_token() const {
  const std::string scheme = "Bearer ";
  const std::string given = header("Authorization");
  return beast::iequals(given.substr(0, scheme.size()), scheme) ? given.substr(scheme.size()) : "";
}

std::string Connection::read_body() {
  const auto check_size = [&](uint64_t bytes) {
    if (std::cmp_greater(bytes, limits_.each))
      throw Refusal{413, fmt::format("the request has more than {} bytes, which is --max-body", limits_.each)};
  };
  check_size(parser_.content_length().value_or(0));
  if (beast::iequals(header("Expect"), "100-continue")) send("HTTP/1.1 100 Continue\r\n\r\n");

  auto& body = parser_.get().body();
  buffer_.reserve(buffer_.max_size());
  for (Clock::time_point deadline = Clock::now() + kPatience; !parser_.is_done();) {
    read_some(deadline);
    check_size(body.size());
    const int64_t bytes = static_cast<int64_t>(body.size()) - room_taken_;
    room_taken_ += bytes;
    if ((limits_.room_left -= bytes) < 0 && body.size() > kSmallBodyBytes)
      throw Refusal{429, "too many large requests are under way; try again later", "", "rate_limit_exceeded"};
    deadline = std::min(deadline + bytes * kTimePerBodyByte, Clock::now() + kPatience);
  }
  if (phase_.exchange(Phase::Answering) == Phase::Dropped) refuse_dropped();
  return beast::buffers_to_string(std::exchange(body, {}).data());
}

size_t Connection::read_some(Clock::time_point deadline) {
  beast::error_code error;
  const size_t bytes = http::read_some(socket_, buffer_, parser_, error);
  if (phase_ == Phase::Dropped) refuse_dropped();
  if (error == http::error::header_limit) refuse_long_head();
  if (error == http::error::partial_message) throw Refusal{400, "the request is cut off"};
  if (error && error != asio::error::would_block)
    throw Refusal{400, "the request is no valid HTTP: " + error.message()};
  if (error ? !await(POLLIN, deadline) : Clock::now() > deadline)
    throw Refusal{408, "the request has taken too long to arrive"};
  return bytes;
}

void Connection::set_header(const char* name, const char* value) { response_.set(name, value); }

void Connection::answer(int status, std::string_view body, const char* type) {
  if (!body.empty()) {
    set_header("Content-Type", type);
    response_.content_length(body.size());
  }
  send_head(status);
  if (parser_.get().method() != http::verb::head) send(body);
}

void Connection::begin_events() {
  set_header("Content-Type", "text/event-stream");
  set_header("Cache-Control", "no-cache");
  response_.chunked(parser_.get().version() >= 11);
  send_head(200);
}

void Connection::send_event(const std::string& data, const std::string& name) {
  const std::string event = (name.empty() ? "" : "event: " + name + "\n") + "data: " + data + "\n\n";
  send(response_.chunked() ? beast::buffers_to_string(http::make_chunk(asio::buffer(event))) : event);
}

void Connection::end_events() {
  if (response_.chunked()) send(beast::buffers_to_string(http::make_chunk_last()));
}

void Connection::send_head(int status) {
  response_.result(status);
  response_.keep_alive(false);
  std::ostringstream head;
  head << response_.base();
  send(head.str());
}

void Connection::send(std::string_view bytes) {
  while (is_heard_ && !bytes.empty()) {
    beast::error_code error;
    bytes.remove_prefix(socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error));
    is_heard_ = !error || (error == asio::error::would_block && await(POLLOUT, Clock::now() + kPatience));
  }
}

bool Connection::has_left() {
  pollfd state = {socket_.native_handle(), POLLRDHUP, 0};
  return !is_heard_ || ::poll(&state, 1, 0) > 0;
}

void Connection::finish() {
  parser_.get().body() = {};
  limits_.room_left += std::exchange(room_taken_, 0);
  Phase answering = Phase::Answering;
  phase_.compare_exchange_strong(answering, Phase::Waiting);
  ::shutdown(socket_.native_handle(), SHUT_WR);

  const Clock::time_point deadline = Clock::now() + kPatience;
  beast::error_code error;
  buffer_.clear();
  while ((!error || error == asio::error::would_block) && phase_ != Phase::Dropped && await(POLLIN, deadline))
    socket_.read_some(buffer_.prepare(buffer_.max_size()), error);
}

bool Connection::drop() {
  Phase waiting = Phase::Waiting;
  if (!phase_.compare_exchange_strong(waiting, Phase::Dropped)) return false;
  ::shutdown(socket_.native_handle(), SHUT_RD);  // which wakes its thread
  return true;
}

bool Connection::await(short events, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  pollfd state = {socket_.native_handle(), events, 0};
  return left.count() > 0 && ::poll(&state, 1, static_cast<int>(left.count())) != 0;
}

}  // namespace hexlm::server
