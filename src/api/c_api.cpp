#include <cstring>

#include "api/c_support.hpp"
#include "api/options_json.hpp"
#include "base/functional.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct hexlm_model {
  hexlm::api::Model model;
};

struct hexlm_chat {
  hexlm::api::Chat chat;
  std::vector<std::string> images;
};

struct hexlm_reply {
  std::string text;
  std::string json;
};
// NOLINTEND(readability-identifier-naming)

namespace hexlm {
namespace {

/// For when not even an error can be allocated.
hexlm_error no_memory = {{.message = "out of memory"}};

/// Its bytes are numbers, since they may be part of a character.
Json scored_token_json(const api::ScoredToken& token) {
  return {{"id", token.id},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())},
          {"logprob", token.logprob}};
}

hexlm_reply* owned_reply(api::Result<api::Reply> result) {
  const api::Reply reply = value_of(std::move(result));
  return new hexlm_reply{reply.text, format_json(reply_json(reply), -1)};
}

}  // namespace

hexlm_error* caught_c_error() noexcept {
  try {
    return new hexlm_error{caught_error()};
  } catch (const std::bad_alloc&) {
    return &no_memory;
  }
}

char* owned_json(const Json& json) {
  const std::string text = format_json(json, -1);
  return std::strcpy(new char[text.size() + 1], text.c_str());
}

api::Listener listener_for(const hexlm_listener* given) {
  if (given == nullptr || given->on_event == nullptr) return {};
  const auto send = [own = *given, stops = std::make_shared<bool>(false)](int event, std::string_view data) {
    return *stops = own.on_event(own.user, event, std::string(data).c_str(), data.size()) != 0 || *stops;
  };
  return {
      .on_text = std::bind_front(send, HEXLM_TEXT),
      .on_reasoning = std::bind_front(send, HEXLM_REASONING),
      .on_tool_call = [send](const api::ToolCall& call) { send(HEXLM_TOOL_CALL, format_json(call_json(call), -1)); },
      .on_token =
          [send](const api::ScoredToken& chosen, const std::vector<api::ScoredToken>& likeliest) {
            Json json = scored_token_json(chosen);
            json["top_logprobs"] = map_to_vector(likeliest, scored_token_json);
            send(HEXLM_TOKEN, format_json(json, -1));
          },
      .on_note = std::bind_front(send, HEXLM_NOTE),
      .on_progress =
          [send](const api::Progress& now) {
            Json json = {{"label", std::string(now.label)},
                         {"done", now.done},
                         {"total", now.total},
                         {"in_bytes", now.in_bytes},
                         {"ended", now.ended}};
            if (now.job_done) json["job_done"] = *now.job_done;
            if (now.job_seconds_left) json["job_seconds_left"] = *now.job_seconds_left;
            send(HEXLM_PROGRESS, format_json(json, -1));
          },
      .should_stop = std::bind_front(send, HEXLM_TICK, "")};
}

}  // namespace hexlm

using hexlm::c_call;
using hexlm::listener_for;
using hexlm::owned_json;
using hexlm::required;
using hexlm::value_of;

const char* hexlm_version() { return hexlm::api::version(); }

int hexlm_error_kind(const hexlm_error* error) { return error == nullptr ? 0 : static_cast<int>(error->kind); }
const char* hexlm_error_message(const hexlm_error* error) { return error == nullptr ? "" : error->message.c_str(); }
const char* hexlm_error_hint(const hexlm_error* error) { return error == nullptr ? "" : error->hint.c_str(); }

hexlm_error* hexlm_model_load(const char* path, const char* options, const hexlm_listener* listener,
                              hexlm_model** model) {
  return c_call(model, [&] {
    return new hexlm_model{value_of(
        hexlm::api::Model::load(required(path, "path"), hexlm::parse_load_options(options), listener_for(listener)))};
  });
}

hexlm_error* hexlm_model_info(const hexlm_model* model, char** json) {
  return c_call(json, [&] {
    const auto [backend, context, takes_images, has_chat_template] = value_of(required(model, "model")->model.info());
    return owned_json({{"backend", backend},
                       {"context", context},
                       {"takes_images", takes_images},
                       {"has_chat_template", has_chat_template},
                       {"embedding_size", value_of(model->model.embedding_size())},
                       {"adapters", value_of(model->model.adapters())}});
  });
}

hexlm_error* hexlm_model_tokenize(const hexlm_model* model, const char* text, size_t size, char** json) {
  return c_call(json, [&] {
    return owned_json(value_of(required(model, "model")->model.tokenize({required(text, "text"), size})));
  });
}

hexlm_error* hexlm_model_embed(const hexlm_model* model, const char* texts, const char* options,
                               const hexlm_listener* listener, char** json) {
  return c_call(json, [&] {
    std::vector<std::string> list;
    if (!hexlm::OptionReader::read(hexlm::parse_ordered_json(required(texts, "texts"), "the texts"), list))
      throw hexlm::Error("the texts must be a JSON list of strings").with_kind(hexlm::ErrorKind::Usage);
    hexlm::api::EmbedOptions own;
    hexlm::OptionReader read(options);
    read("dimensions", own.dimensions)("context", own.context).finish();
    const hexlm::api::Embeddings result =
        value_of(required(model, "model")->model.embed(list, own, listener_for(listener)));
    return owned_json({{"vectors", result.vectors}, {"tokens", result.tokens}});
  });
}

hexlm_error* hexlm_parts_needed(const char* common, const char* options, char** json) {
  return c_call(json, [&] {
    return owned_json(
        value_of(hexlm::api::parts_needed(required(common, "common"), hexlm::parse_load_options(options))));
  });
}

hexlm_error* hexlm_chat_start(const hexlm_model* model, const char* options, hexlm_chat** chat) {
  return c_call(chat, [&] {
    return new hexlm_chat{
        value_of(hexlm::api::Chat::start(required(model, "model")->model, hexlm::parse_chat_options(options)))};
  });
}

hexlm_error* hexlm_chat_attach_image(hexlm_chat* chat, const void* bytes, size_t size) {
  return c_call(
      [&] { required(chat, "chat")->images.emplace_back(static_cast<const char*>(required(bytes, "bytes")), size); });
}

hexlm_error* hexlm_chat_add(hexlm_chat* chat, const char* role, const char* text) {
  return c_call([&] {
    std::vector images = std::exchange(required(chat, "chat")->images, {});
    value_of(chat->chat.add({required(role, "role"), required(text, "text"), std::move(images)}));
  });
}

hexlm_error* hexlm_chat_add_json(hexlm_chat* chat, const char* messages, const hexlm_listener* listener) {
  return c_call([&] {
    const std::vector images = std::exchange(required(chat, "chat")->images, {});
    value_of(chat->chat.add_json(required(messages, "messages"), images, listener_for(listener)));
  });
}

hexlm_error* hexlm_chat_send(hexlm_chat* chat, const char* text, size_t size, const char* options,
                             const hexlm_listener* listener, hexlm_reply** reply) {
  return c_call(reply, [&] {
    std::vector images = std::exchange(required(chat, "chat")->images, {});
    const hexlm::api::ReplyOptions own = hexlm::parse_reply_options(options);
    if (text == nullptr && images.empty()) return hexlm::owned_reply(chat->chat.reply(own, listener_for(listener)));
    return hexlm::owned_reply(chat->chat.send(
        {"user", text == nullptr ? "" : std::string(text, size), std::move(images)}, own, listener_for(listener)));
  });
}

hexlm_error* hexlm_chat_complete(hexlm_chat* chat, const char* text, size_t size, const char* options,
                                 const hexlm_listener* listener, hexlm_reply** reply) {
  return c_call(reply, [&] {
    return hexlm::owned_reply(required(chat, "chat")
                                  ->chat.complete({required(text, "text"), size}, hexlm::parse_reply_options(options),
                                                  listener_for(listener)));
  });
}

hexlm_error* hexlm_chat_count_tokens(hexlm_chat* chat, const char* options, int* count) {
  return c_call(
      count, [&] { return value_of(required(chat, "chat")->chat.count_tokens(hexlm::parse_reply_options(options))); });
}

hexlm_error* hexlm_chat_save(hexlm_chat* chat, const char* path, const char* options, const hexlm_listener* listener) {
  return c_call([&] {
    value_of(required(chat, "chat")
                 ->chat.save(required(path, "path"), hexlm::parse_reply_options(options), listener_for(listener)));
  });
}

hexlm_error* hexlm_chat_load(hexlm_chat* chat, const char* path, const hexlm_listener* listener) {
  return c_call([&] { value_of(required(chat, "chat")->chat.load(required(path, "path"), listener_for(listener))); });
}

hexlm_error* hexlm_chat_reset(hexlm_chat* chat) {
  return c_call([&] {
    value_of(required(chat, "chat")->chat.reset());
    chat->images.clear();
  });
}

void hexlm_chat_cancel(hexlm_chat* chat) {
  if (chat != nullptr) chat->chat.cancel();
}

const char* hexlm_reply_text(const hexlm_reply* reply) { return reply == nullptr ? "" : reply->text.c_str(); }
const char* hexlm_reply_json(const hexlm_reply* reply) { return reply == nullptr ? "null" : reply->json.c_str(); }

void hexlm_error_free(hexlm_error* error) {
  if (error != &hexlm::no_memory) delete error;
}
void hexlm_model_free(hexlm_model* model) { delete model; }
void hexlm_chat_free(hexlm_chat* chat) { delete chat; }
void hexlm_reply_free(hexlm_reply* reply) { delete reply; }
void hexlm_json_free(char* json) { delete[] json; }
