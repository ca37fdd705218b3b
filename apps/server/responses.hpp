#pragma once

#include <list>
#include <mutex>

#include "server/responder.hpp"

// OpenAI's Responses API. A request becomes one for a chat, and its answer a list of items.
namespace hexlm::server {

/// The latest responses, for requests that name an earlier one. Threads may share it.
class ResponseStore {
 public:
  struct Entry {
    std::string id;
    std::string response;  // both as JSON
    std::string items;     // of the whole conversation, up to its end
  };

  void add(Entry entry);
  /// Throws Refusal if there is none.
  Entry find(const std::string& id, bool removes = false);

 private:
  static constexpr size_t kMostBytes = 64 << 20;

  std::mutex mutex_;
  std::list<Entry> entries_;  // the last used first
};

/// The body of /v1/responses.
struct ResponsesRequest {
  Request chat;
  OrderedJson items;  // its input, behind the conversation that it goes on from
  Json echoed;        // the settings that a response repeats
  bool is_stored = true;

  /// Throws Refusal.
  static ResponsesRequest parse(OrderedJson body, const api::ReplyOptions& defaults, ResponseStore& store);
};

class ItemResponder final : public Responder {
 public:
  /// The request and the store must outlive it.
  ItemResponder(const ResponsesRequest& request, const std::string& model, ResponseStore& store, Connection* events);

  api::Listener begin_choice() override;
  void end_choice(const api::Reply& reply) override;
  Json whole() const override { return response_; }
  void end_stream(const std::optional<Refusal>& failure) override;

 private:
  struct TextKind;

  void send(const std::string& type, Json event);
  /// An event about the last item, or about its text.
  void send_of_item(const std::string& type, Json event);
  void send_of_text(const std::string& type, Json event);
  void add_item(const char* id_prefix, Json item);
  void add_text(const TextKind& kind, std::string_view piece);
  void add_call(const api::ToolCall& call, const char* status);
  void end_text(const char* status);
  void end_item(const char* status);

  const ResponsesRequest& request_;
  ResponseStore& store_;
  Json response_;
  const TextKind* open_text_ = nullptr;  // of the last item, while it may grow
  int events_ = 0;
  int tokens_ = 0;
  int reasoning_tokens_ = 0;
};

}  // namespace hexlm::server
