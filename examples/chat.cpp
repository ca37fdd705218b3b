// chat_cpp PACKAGE QUESTION
#include <hexlm/hexlm.hpp>
#include <iostream>

namespace api = hexlm::api;

int fail(const api::Error& error) {
  std::cerr << error.message << '\n' << error.hint << '\n';
  return 1;
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const auto model = api::Model::load(words[1]);
  if (!model) return fail(model.error());
  auto chat = api::Chat::start(*model);
  if (!chat) return fail(chat.error());

  api::ReplyOptions options;
  options.max_tokens = 32;
  options.temperature = 0;
  api::Listener listener;
  listener.on_text = [](std::string_view piece) { std::cout << piece << std::flush; };
  const auto reply = chat->send({"user", words[2], {}}, options, listener);
  if (!reply) return fail(reply.error());
  std::cerr << '\n' << reply->ids.size() << " tokens in " << reply->decode_seconds << " s\n";
}
