#pragma once

#include <nlohmann/json.hpp>

#include "server/connection.hpp"
#include "server/request.hpp"

namespace hexlm::server {

/// Writes the answer to one request in the form of its route: whole, or as the events of a stream.
class Responder {
 public:
  /// With a connection, it is a stream. That must outlive it.
  explicit Responder(Connection* stream) : stream_(stream) {}
  Responder(const Responder&) = delete;
  Responder& operator=(const Responder&) = delete;
  virtual ~Responder() = default;

  /// The listener must not outlive this object.
  virtual api::Listener begin_choice() = 0;
  virtual void end_choice(const api::Reply& reply) = 0;

  virtual Json whole() const = 0;
  /// With what has gone wrong, if anything has.
  virtual void end_stream(const std::optional<Refusal>& failure) = 0;

 protected:
  Connection* stream() const { return stream_; }

 private:
  Connection* stream_;
};

}  // namespace hexlm::server
