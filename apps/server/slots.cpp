#include "server/slots.hpp"

#include "api/bridge.hpp"
#include "server/request.hpp"

namespace hexlm::server {

Slots::Slots(const api::Model& model, const Settings& settings) : most_waiting_(settings.queue) {
  while (std::ssize(free_) < settings.parallel) {
    free_.push_back({value_of(api::Chat::start(model, settings.chat))});
    // A context that is too large fails here, and not in a request.
    if (value_of(model.embedding_size()) == 0) value_of(free_.back().chat.complete(".", {.max_tokens = 0}));
  }
}

std::list<Slots::Slot>::iterator Slots::choose(const std::string& prompt) {
  const auto shared = [&](const Slot& slot) { return std::ranges::mismatch(prompt, slot.prompt).in1 - prompt.begin(); };
  const auto lost = [&](const Slot& slot) { return std::ssize(slot.prompt) - shared(slot); };
  const auto goes_on = [&](const Slot& slot) { return lost(slot) <= 1; };  // but for the bracket behind the messages
  const auto closest =
      std::ranges::max_element(free_, {}, [&](const Slot& slot) { return std::pair(goes_on(slot), shared(slot)); });
  if (goes_on(*closest)) return closest;

  // Two conversations that share a system prompt and a slot cost each other their turns for ever. So the longest unused
  // slot is taken, unless it has much more to lose, and even then it is spared only a few times.
  constexpr int kMostTimesSpared = 3;
  const auto oldest = free_.begin();
  const bool is_worth_more = lost(*oldest) > std::max(lost(*closest), shared(*closest) / 2);
  const bool saves_much = shared(*closest) - shared(*oldest) > std::ssize(prompt) / 2;
  return is_worth_more && saves_much && oldest->times_spared++ < kMostTimesSpared ? closest : oldest;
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

  const auto slot = choose(prompt);
  slot->times_spared = 0;
  slot->prompt = std::move(prompt);
  busy_.splice(busy_.end(), free_, slot);
  return {&slot->chat, [this, slot](api::Chat* /*chat*/) {
            const std::lock_guard relock(mutex_);
            free_.splice(free_.end(), busy_, slot);
            changed_.notify_all();
          }};
}

}  // namespace hexlm::server
