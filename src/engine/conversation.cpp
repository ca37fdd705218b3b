#include "engine/conversation.hpp"

#include <fmt/format.h>

namespace hexlm {
namespace {

/// A turn runs from one user message to the next. Returns false if only the last is left.
bool drop_oldest_turn(std::vector<Message>& messages) {
  const auto first = std::ranges::find_if(messages, [](const Message& message) { return message.role != "system"; });
  if (first == messages.end()) return false;
  const auto next = std::ranges::find(first + 1, messages.end(), "user", &Message::role);
  if (next == messages.end()) return false;
  messages.erase(first, next);
  return true;
}

}  // namespace

Conversation::Conversation(const Model& model, TextCodec codec, int context, std::vector<Message> opening,
                           ChatOptions chat_options)
    : codec_(std::move(codec)),
      chat_options_(std::move(chat_options)),
      sequence_(model.start(context)),
      messages_(std::move(opening)) {}

Generation Conversation::reply(Message message, const GenerateOptions& options, const TextSink& sink,
                               Reporter& reporter) {
  std::vector<Message> messages = messages_;
  messages.push_back(std::move(message));
  const int context = sequence_->context();
  const int answer_room = std::min(options.max_tokens.value_or(context), context / 4);
  Tokens prompt = codec_.encode_chat(messages, chat_options_);
  int dropped = 0;
  for (; std::ssize(prompt) + answer_room > context && drop_oldest_turn(messages); ++dropped) {
    prompt = codec_.encode_chat(messages, chat_options_);
  }
  if (dropped > 0 && std::ssize(prompt) <= context) {
    reporter.note(fmt::format("the context of {} tokens is full: dropped the oldest {}", context,
                              dropped == 1 ? "turn" : fmt::format("{} turns", dropped)));
  }
  Generation answer = generate(*sequence_, codec_, prompt, options, sink, reporter);
  messages.push_back({"assistant", answer.text});
  messages_ = std::move(messages);
  return answer;
}

}  // namespace hexlm
