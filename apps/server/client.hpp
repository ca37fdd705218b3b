#pragma once

#include <string>

namespace hexlm::server {

/// The other end of a request that is being handled.
class Client {
 public:
  Client(const std::string& address, int port, int own_port);

  bool has_left() const;

 private:
  int socket_ = -1;
};

}  // namespace hexlm::server
