#include "engine/conversation.hpp"

#include <fmt/format.h>

namespace hexlm {
namespace {

/// A turn runs from one user message to the next. Returns false if only the last is left.
bool drop_oldest_turn(std::vector<Message>& messages, std::vector<Pictures>& pictures) {
  const auto first = std::ranges::find_if(messages, [](const Message& message) { return message.role != "system"; });
  if (first == messages.end()) return false;
  const auto next = std::ranges::find(first + 1, messages.end(), "user", &Message::role);
  if (next == messages.end()) return false;
  pictures.erase(pictures.begin() + (first - messages.begin()), pictures.begin() + (next - messages.begin()));
  messages.erase(first, next);
  return true;
}

}  // namespace

Conversation::Conversation(const Model& model, TextCodec codec, int context, std::vector<Message> opening,
                           ChatOptions chat_options)
    : codec_(std::move(codec)),
      chat_options_(std::move(chat_options)),
      sequence_(model.start(context)),
      messages_(std::move(opening)),
      pictures_(messages_.size()) {}

Generation Conversation::reply(Message message, const GenerateOptions& options, const TextSink& sink,
                               Reporter& reporter, Pictures pictures) {
  std::vector<Message> messages = messages_;
  messages.push_back(std::move(message));
  std::vector<Pictures> shown = pictures_;
  shown.push_back(std::move(pictures));
  const auto encode = [&] {
    Pictures all;
    for (const Pictures& some : shown) all.insert(all.end(), some.begin(), some.end());
    return Prompt(codec_.encode_chat(messages, chat_options_), all, codec_.tokenizer());
  };
  const int context = sequence_->context();
  const int answer_room = std::min(options.max_tokens.value_or(context), context / 4);
  Prompt prompt = encode();
  int dropped = 0;
  for (; std::ssize(prompt.tokens) + answer_room > context && drop_oldest_turn(messages, shown); ++dropped)
    prompt = encode();
  if (dropped > 0 && std::ssize(prompt.tokens) <= context) {
    reporter.note(fmt::format("the context of {} tokens is full: dropped the oldest {}", context,
                              dropped == 1 ? "turn" : fmt::format("{} turns", dropped)));
  }
  Generation answer = generate(*sequence_, codec_, prompt, options, sink, reporter);
  messages.push_back({"assistant", answer.text});
  shown.emplace_back();
  messages_ = std::move(messages);
  pictures_ = std::move(shown);
  return answer;
}

}  // namespace hexlm
