#pragma once

#include <future>
#include <list>

#include "server/connection.hpp"
#include "server/server.hpp"

namespace hexlm::server {

/// Listens on a port, and gives each connection a thread, so that a slow client holds up no other.
class Acceptor {
 public:
  explicit Acceptor(const Settings& settings);

  std::string url() const;
  /// Returns once `should_stop` has said so and every `handle` has returned.
  void run(const std::function<void(Connection&)>& handle, const std::function<bool()>& should_stop);

 private:
  struct Client {
    Client(Connection::Socket socket, BodyLimits& limits) : connection(std::move(socket), limits) {}

    Connection connection;
    std::future<void> thread;
  };

  void accept(const std::function<void(Connection&)>& handle);
  void drop_oldest();
  void forget_finished();

  std::string host_;
  size_t most_clients_;
  BodyLimits limits_;
  boost::asio::io_context context_;
  boost::asio::ip::tcp::acceptor acceptor_{context_};
  std::list<Client> clients_;  // the oldest first
};

}  // namespace hexlm::server
