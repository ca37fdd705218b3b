#include "server/access.hpp"

#include "server/request.hpp"

namespace hexlm::server {
namespace {

/// Any site can have its own name lead to this machine, and is then of the same origin. It cannot do so with an
/// address.
bool is_from_own_page(const Connection& connection) {
  const std::string host = connection.header("Host");
  const bool is_bracketed = host.starts_with('[');
  const std::string name = is_bracketed ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
  boost::system::error_code is_no_address;
  boost::asio::ip::make_address(name, is_no_address);
  return connection.header("Origin") == "http://" + host && (name == "localhost" || !is_no_address);
}

}  // namespace

void check_access(const Connection& connection, const std::string& api_key) {
  if (!api_key.empty()) {
    if (hash_text(connection.bearer_token()) != hash_text(api_key))
      throw Refusal{401, "the API key is missing or wrong", "", "invalid_api_key"};
  } else if (connection.has_header("Origin") && !is_from_own_page(connection)) {
    throw Refusal{403,
                  "without --api-key, only the server's own page may use it, opened at localhost or by its IP address"};
  }
}

}  // namespace hexlm::server
