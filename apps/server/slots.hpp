#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "server/server.hpp"

namespace hexlm::server {

/// The chats that requests take turns on, in the order in which they came.
class Slots {
 public:
  Slots(const api::Model& model, const Settings& settings);

  /// The free chat whose KV cache suits the prompt best, for as long as the pointer lives. Null if `gives_up`
  /// says so first. Throws Refusal if too many are waiting.
  std::shared_ptr<api::Chat> take(std::string prompt, const std::function<bool()>& gives_up);

 private:
  struct Slot {
    api::Chat chat;
    std::string prompt;
    int times_spared = 0;
  };

  std::list<Slot>::iterator choose(const std::string& prompt);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Slot> free_;  // the longest unused first
  std::list<Slot> busy_;
  std::list<int> waiting_;
  size_t most_waiting_;
};

}  // namespace hexlm::server
