#include "server/acceptor.hpp"

#include <poll.h>

#include <thread>

#include "base/error.hpp"

namespace hexlm::server {
namespace {

using boost::asio::ip::tcp;

constexpr int kMostSlowClients = 500;  // well within the usual limit of 1,024 open files
constexpr std::chrono::milliseconds kTick(50);

/// For all that may be served or wait, and one that is just ending.
int64_t room_for_bodies(const Settings& settings) {
  const int64_t requests = int64_t{settings.parallel} + settings.queue + 1;
  return std::min(settings.body_bytes, INT64_MAX / requests) * requests;
}

}  // namespace

Acceptor::Acceptor(const Settings& settings)
    : host_(settings.host),
      most_clients_(settings.parallel + settings.queue + kMostSlowClients),
      limits_{settings.body_bytes, room_for_bodies(settings)} {
  boost::system::error_code error;
  for (const auto& entry :
       tcp::resolver(context_).resolve(host_, std::to_string(settings.port), tcp::resolver::passive, error)) {
    try {
      acceptor_ = tcp::acceptor(context_, entry.endpoint());
      acceptor_.non_blocking(true);
      return;
    } catch (const boost::system::system_error& failure) {
      error = failure.code();
    }
  }
  const bool is_port = error == boost::asio::error::address_in_use || error == boost::asio::error::access_denied;
  throw Error("cannot listen on port {} of {}: {}", settings.port, host_, error.message())
      .with_hint("{}", is_port ? "choose another with --port." : "--host must name this machine.");
}

std::string Acceptor::url() const {
  const std::string host = host_.find(':') == std::string::npos ? host_ : "[" + host_ + "]";
  return fmt::format("http://{}:{}", host, acceptor_.local_endpoint().port());
}

void Acceptor::run(const std::function<void(Connection&)>& handle, const std::function<bool()>& should_stop) {
  while (!should_stop()) {
    pollfd state = {acceptor_.native_handle(), POLLIN, 0};
    const bool has_client = ::poll(&state, 1, kTick.count()) > 0;
    forget_finished();
    if (has_client) accept(handle);
  }
  acceptor_.close();
  while (!clients_.empty()) {
    for (Client& client : clients_) client.connection.drop();
    clients_.front().thread.wait_for(kTick);
    forget_finished();
  }
}

void Acceptor::accept(const std::function<void(Connection&)>& handle) {
  if (clients_.size() >= most_clients_) drop_oldest();
  try {
    std::list<Client> newcomer;
    Client& client = newcomer.emplace_back(acceptor_.accept(), limits_);
    client.thread = std::async(std::launch::async, [&] {
      handle(client.connection);
      client.connection.finish();
    });
    clients_.splice(clients_.end(), newcomer);
  } catch (const std::runtime_error&) {  // no file or thread is left
    drop_oldest();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Acceptor::drop_oldest() {
  for (Client& client : clients_) {
    if (client.connection.drop()) return;
  }
}

void Acceptor::forget_finished() {
  clients_.remove_if([](const Client& client) {
    return client.thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
}

}  // namespace hexlm::server
