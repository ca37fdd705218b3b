#include "server/client.hpp"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace hexlm::server {
namespace {

/// Its address and its port; both empty if it is no such socket.
std::pair<std::string, std::string> end_of(int socket, decltype(::getpeername)* ask) {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  if (ask(socket, address, &size) == 0)
    ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

}  // namespace

// cpp-httplib before 0.18 tells a handler neither its socket nor whether that is still open.
Client::Client(const std::string& address, int port, int own_port) {
  for (int socket = 0; socket < FD_SETSIZE && socket_ < 0; ++socket) {
    if (end_of(socket, ::getpeername) == std::pair(address, std::to_string(port)) &&
        end_of(socket, ::getsockname).second == std::to_string(own_port))
      socket_ = socket;
  }
}

bool Client::has_left() const {
  pollfd state = {socket_, POLLRDHUP, 0};
  return ::poll(&state, 1, 0) > 0;
}

}  // namespace hexlm::server
