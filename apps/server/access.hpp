#pragma once

#include "server/connection.hpp"

namespace hexlm::server {

/// Throws Refusal unless the request has the key. Where there is none, it throws at a request from another site's page.
void check_access(const Connection& connection, const std::string& api_key);

}  // namespace hexlm::server
