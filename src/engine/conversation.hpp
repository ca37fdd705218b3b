#pragma once

#include "engine/generate.hpp"

namespace hexlm {

/// A chat of many turns over one KV cache. The model must outlive it.
class Conversation {
 public:
  /// `opening` is what comes before the first turn, such as a system prompt.
  Conversation(const Model& model, TextCodec codec, int context, std::vector<Message> opening = {},
               ChatOptions chat_options = {});

  /// Adds the message and the model's answer. If they would not fit the context, the oldest turns are dropped, never
  /// the system prompt, and a note says so. After an error the conversation is as it was.
  /// There is a picture for each image in the message.
  Generation reply(Message message, const GenerateOptions& options, const TextSink& sink = {},
                   Reporter& reporter = Reporter::silent(), Pictures pictures = {});

  const std::vector<Message>& messages() const { return messages_; }

 private:
  TextCodec codec_;
  ChatOptions chat_options_;
  std::unique_ptr<Sequence> sequence_;
  std::vector<Message> messages_;
  std::vector<Pictures> pictures_;  // for each message
};

}  // namespace hexlm
