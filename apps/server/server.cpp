#include "server/server.hpp"
#include "server/embeddings.hpp"

#include <malloc.h>

#include "api/bridge.hpp"
#include "server/acceptor.hpp"
#include "server/response.hpp"
#include "server/slots.hpp"

namespace hexlm::server {
namespace {

void answer_with(Connection& connection, const Json& body, int status = 200) {
  connection.answer(status, format_json(body, -1));
}

/// Only within a handler.
Refusal caught_refusal(int status) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (...) {
    const api::Error error = caught_error();
    return {error.kind == api::Error::Kind::Usage ? 400 : status,
            error.message + (error.hint.empty() ? "" : "; " + error.hint)};
  }
}

[[noreturn]] void refuse_cancelled() {
  throw Refusal{503, "the server is stopping, or the client has closed its side of the connection"};
}

/// One request, from its turn on a chat to its end.
struct Job {
  Request request;
  api::Listener watcher;  // takes notes, and says when to stop
  std::shared_ptr<api::Chat> chat;

  void set_messages() const {
    value_of(chat->reset());
    if (request.is_chat) value_of(chat->add_json(request.prompt, {}, watcher));
  }

  void run(Response& response) const {
    api::ReplyOptions options = request.options;
    for (int index = 0; index < request.choices; ++index) {
      if (index > 0) set_messages();
      api::Listener listener = response.begin_choice();
      listener.on_note = watcher.on_note;
      listener.should_stop = watcher.should_stop;
      const api::Reply reply = value_of(request.is_chat ? chat->reply(options, listener)
                                                        : chat->complete(request.prompt, options, listener));
      if (reply.finish_reason == "cancelled") refuse_cancelled();
      response.end_choice(reply);
      if (request.options.seed) options.seed = *request.options.seed ^ int64_t { index + 1 } << 32;
    }
  }
};

class Server {
 public:
  Server(const api::Model& model, const Settings& settings, Reporter& reporter)
      : model_(model), settings_(settings), reporter_(reporter), slots_(model, settings) {}

  void handle(Connection& connection) {
    if (!settings_.api_key.empty()) {
      connection.set_header("Access-Control-Allow-Origin", "*");
      connection.set_header("Access-Control-Allow-Headers", "Authorization, *");
    }
    try {
      connection.read_head();
      route(connection);
    } catch (...) {
      refuse(connection, 400);
    }
  }

 private:
  static constexpr const char* kModelsRoute = "/v1/models";
  static constexpr const char* kChatRoute = "/v1/chat/completions";
  static constexpr const char* kCompletionRoute = "/v1/completions";
  static constexpr const char* kEmbeddingsRoute = "/v1/embeddings";

  void note(std::string_view message) const {
    const std::lock_guard lock(noting_);
    reporter_.note(message);
  }

  /// Only within a handler.
  Refusal noted_refusal(int status) const {
    Refusal refusal = caught_refusal(status);
    if (refusal.status == 500) note("a request has failed: " + refusal.message);
    return refusal;
  }

  /// Only within a handler.
  void refuse(Connection& connection, int status) const {
    const Refusal refusal = noted_refusal(status);
    answer_with(connection, refusal.body(), refusal.status);
  }

  void check_access(const Connection& connection) const {
    if (settings_.api_key.empty()) {
      if (connection.has_header("Origin")) throw Refusal{403, "requests from web pages are taken only with --api-key"};
    } else if (hash_text(connection.bearer_token()) != hash_text(settings_.api_key)) {
      throw Refusal{401, "the API key is missing or wrong", "", "invalid_api_key"};
    }
  }

  void route(Connection& connection) {
    const std::string method = connection.method();
    const std::string path = connection.path();
    if ((method == "GET" || method == "HEAD") && path == "/health") return answer_with(connection, {{"status", "ok"}});
    // A browser asks before it sends the key.
    if (method == "OPTIONS" && !settings_.api_key.empty()) return connection.answer(204, "");
    check_access(connection);

    const Json model = {{"id", settings_.name}, {"object", "model"}, {"created", started_}, {"owned_by", "hexlm"}};
    if (method == "GET" && path == kModelsRoute)
      return answer_with(connection, {{"object", "list"}, {"data", Json::array({model})}});
    if (method == "GET" && path == kModelsRoute + ("/" + settings_.name)) return answer_with(connection, model);
    if (path != kChatRoute && path != kCompletionRoute && path != kEmbeddingsRoute)
      throw Refusal{404, fmt::format("there is no {} {}", method, path), "", "not_found"};
    if (method != "POST") {
      connection.set_header("Allow", "POST");
      throw Refusal{405, path + " takes only POST"};
    }
    if (connection.header("Content-Type").starts_with("multipart/") || connection.has_header("Content-Encoding"))
      throw Refusal{415, "the body must be plain JSON"};
    if (const bool embeds = value_of(model_.embedding_size()) > 0; embeds != (path == kEmbeddingsRoute))
      throw Refusal{400,
                    embeds ? "this model is an embedder, which answers only at /v1/embeddings"
                           : "this model writes text, and gives no embeddings",
                    "model"};
    if (path == kEmbeddingsRoute) return embed(EmbeddingRequest::parse(connection.read_body()), connection);
    Job job{Request::parse(connection.read_body(), path == kChatRoute, settings_.defaults)};
    complete(job, connection);
  }

  api::Listener watcher_of(Connection& connection) const {
    return {.on_note = std::bind_front(&Server::note, this),
            .should_stop = [&] { return reporter_.cancelled() || connection.has_left(); }};
  }

  void embed(EmbeddingRequest request, Connection& connection) {
    request.options.context = settings_.chat.context;
    const api::Listener watcher = watcher_of(connection);
    std::shared_ptr<api::Chat> turn = slots_.take("", watcher.should_stop);
    if (turn == nullptr) refuse_cancelled();
    try {
      api::Result<api::Embeddings> result = model_.embed(request.texts, request.options, watcher);
      turn.reset();
      if (!result && result.error().kind == api::Error::Kind::Cancelled) refuse_cancelled();
      answer_with(connection, request.response(value_of(std::move(result)), settings_.name));
    } catch (...) {
      refuse(connection, 500);
    }
  }

  /// Whatever is wrong with a request shows here, while the status can still say so.
  void prepare(const Job& job) const {
    const Request& request = job.request;
    size_t tokens = 0;
    job.set_messages();
    if (request.is_chat) {
      tokens = value_of(job.chat->count_tokens(request.options, job.watcher));
    } else {
      tokens = value_of(model_.tokenize(request.prompt)).size();
    }
    if (const size_t context = value_of(job.chat->context()); tokens > context)
      throw Refusal{400, fmt::format("the prompt has {} tokens, but the context holds {}", tokens, context),
                    request.is_chat ? "messages" : "prompt", "context_length_exceeded"};
    if (request.is_chat) return;
    api::ReplyOptions nothing = request.options;
    nothing.max_tokens = std::min(0, *nothing.max_tokens);
    value_of(job.chat->complete(request.prompt, nothing));
  }

  /// The chat is given back before the answer ends, so that the client's next request finds it free.
  void complete(Job& job, Connection& connection) {
    job.watcher = watcher_of(connection);
    job.chat = slots_.take(job.request.prompt, job.watcher.should_stop);
    if (job.chat == nullptr) refuse_cancelled();
    prepare(job);
    if (job.request.streams) return stream(job, connection);
    try {
      Response response(job.request, settings_.name);
      job.run(response);
      job.chat.reset();
      answer_with(connection, response.whole());
    } catch (...) {
      job.chat.reset();
      refuse(connection, 500);
    }
  }

  void stream(Job& job, Connection& connection) const {
    const auto send = [&](const Json& event) { connection.send_event(format_json(event, -1)); };
    connection.begin_events();
    try {
      Response response(job.request, settings_.name, send);
      job.run(response);
      response.end_stream();
    } catch (...) {
      send(noted_refusal(500).body());
    }
    job.chat.reset();
    connection.send_event("[DONE]");
    connection.end_events();
  }

  const api::Model& model_;
  const Settings& settings_;
  Reporter& reporter_;
  Slots slots_;
  mutable std::mutex noting_;
  std::time_t started_ = std::time(nullptr);
};

}  // namespace

void serve(const api::Model& model, const Settings& settings, Reporter& reporter,
           const std::function<void(const std::string&)>& on_ready) {
#ifdef __GLIBC__
  ::mallopt(M_ARENA_MAX, 1);  // or each connection's thread may get a heap of its own, and each heap keeps its peak
#endif
  Server server(model, settings, reporter);
  Acceptor acceptor(settings);
  const std::string& host = settings.host;
  if (settings.api_key.empty() && !host.starts_with("127.") && host != "::1" && host != "localhost")
    reporter.note("anyone who can reach this address can use the model; --api-key limits that");
  on_ready(acceptor.url() + "/v1");
  acceptor.run(std::bind_front(&Server::handle, &server), [&] { return reporter.cancelled(); });
}

}  // namespace hexlm::server
