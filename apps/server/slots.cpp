#include "server/slots.hpp"

#include "api/bridge.hpp"
#include "server/request.hpp"

namespace hexlm::server {

Slots::Slots(const api::Model& model, const Settings& settings) : most_waiting_(settings.queue) {
  while (std::ssize(free_) < settings.parallel) {
    free_.push_back({value_of(api::Chat::start(model, settings.chat))});
    // A context that is too large fails here, and not in a request.
    value_of(free_.back().chat.complete(".", {.max_tokens = 0}));
  }
}

std::shared_ptr<api::Chat> Slots::take(std::string prompt, const std::function<bool()>& gives_up) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= most_waiting_ + free_.size())
    throw Refusal{429, "too many requests are waiting; try again later", "", "rate_limit_exceeded"};
  const auto place = waiting_.emplace(waiting_.end());
  const auto has_turn = [&] { return place == waiting_.begin() && !free_.empty(); };
  while (!has_turn() && !gives_up()) changed_.wait_for(lock, std::chrono::milliseconds(50));
  const bool is_served = has_turn();
  waiting_.erase(place);
  changed_.notify_all();
  if (!is_served) return nullptr;

  // Any but the next turn of a conversation takes the longest unused slot. To share a system prompt with a fresher one
  // would cost that conversation its turns, and it would then do the same to this one.
  const auto slot = std::ranges::max_element(free_, {}, [&](const Slot& one) {
    const ptrdiff_t shared = std::ranges::mismatch(prompt, one.prompt).in1 - prompt.begin();
    return std::ssize(one.prompt) - shared <= 1 ? shared : 0;  // all but the bracket behind the messages
  });
  slot->prompt = std::move(prompt);
  busy_.splice(busy_.end(), free_, slot);
  return {&slot->chat, [this, slot](api::Chat* /*chat*/) {
            const std::lock_guard relock(mutex_);
            free_.splice(free_.end(), busy_, slot);
            changed_.notify_all();
          }};
}

}  // namespace hexlm::server
