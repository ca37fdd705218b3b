#include "server/server.hpp"

#include <malloc.h>

#include "api/bridge.hpp"
#include "base/strings.hpp"
#include "server/acceptor.hpp"
#include "server/access.hpp"
#include "server/completions.hpp"
#include "server/embeddings.hpp"
#include "server/page.hpp"
#include "server/responses.hpp"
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

/// False if the path is none of the page's. It holds no secret, so it needs no key.
bool answer_with_page(Connection& connection, const std::string& path) {
  if (path != "/" && path != "/page.js") return false;
  connection.set_header("Content-Security-Policy",
                        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src "
                        "data:; frame-ancestors 'none'");
  connection.answer(200, path == "/" ? kPage : kPageScript,
                    path == "/" ? "text/html; charset=utf-8" : "text/javascript; charset=utf-8");
  return true;
}

/// One request, from its turn on a chat to its end.
struct Job {
  const Request& request;
  api::Listener watcher;  // takes notes, and says when to stop
  std::shared_ptr<api::Chat> chat;

  void set_messages() const {
    value_of(chat->reset());
    if (request.is_chat) value_of(chat->add_json(request.prompt, {}, watcher));
  }

  void run(Responder& responder) const {
    api::ReplyOptions options = request.options;
    for (int index = 0; index < request.choices; ++index) {
      if (index > 0) set_messages();
      api::Listener listener = responder.begin_choice();
      listener.on_note = watcher.on_note;
      listener.should_stop = watcher.should_stop;
      const api::Reply reply = value_of(request.is_chat ? chat->reply(options, listener)
                                                        : chat->complete(request.prompt, options, listener));
      if (reply.finish_reason == "cancelled") refuse_cancelled();
      responder.end_choice(reply);
      if (request.options.seed) options.seed = *request.options.seed ^ int64_t { index + 1 } << 32;
    }
  }
};

class Server {
 public:
  Server(const api::Model& model, const Settings& settings, Reporter& reporter)
      : model_(model),
        settings_(settings),
        reporter_(reporter),
        adapters_(value_of(model.adapters())),
        slots_(model, settings) {
    if (std::ranges::count(adapters_, settings.name) > 0)
      throw Error("the model and one of its adapters are both called {}", settings.name)
          .with_hint("give the model another --name.");
  }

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
  static constexpr std::string_view kModelsRoute = "/v1/models";
  static constexpr std::string_view kChatRoute = "/v1/chat/completions";
  static constexpr std::string_view kCompletionRoute = "/v1/completions";
  static constexpr std::string_view kResponsesRoute = "/v1/responses";
  static constexpr std::string_view kEmbeddingsRoute = "/v1/embeddings";
  static constexpr std::string_view kTokenizeRoute = "/tokenize";

  using MakeResponder = std::function<std::unique_ptr<Responder>(const std::string& model, Connection* stream)>;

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

  void route(Connection& connection) {
    const std::string method = connection.method();
    const std::string path = connection.path();
    const bool reads = method == "GET" || method == "HEAD";
    if (reads && path == "/health") return answer_with(connection, {{"status", "ok"}});
    if (reads && answer_with_page(connection, path)) return;
    // A browser asks before it sends the key.
    if (method == "OPTIONS" && !settings_.api_key.empty()) return connection.answer(204, "");
    check_access(connection, settings_.api_key);

    if (method == "GET" && path.starts_with(kModelsRoute)) {
      const Json models = list_models();
      if (path == kModelsRoute) return answer_with(connection, {{"object", "list"}, {"data", models}});
      for (const Json& model : models) {
        if (path == fmt::format("{}/{}", kModelsRoute, model["id"].get<std::string>()))
          return answer_with(connection, model);
      }
    }
    if (const std::string stored = fmt::format("{}/", kResponsesRoute); path.starts_with(stored)) {
      const std::string id = path.substr(stored.size());
      if (method == "GET") return connection.answer(200, responses_.find(id).response);
      if (method == "DELETE")
        return answer_with(
            connection, {{"id", responses_.find(id, /*removes=*/true).id}, {"object", "response"}, {"deleted", true}});
    }
    if (std::ranges::count(std::array{kChatRoute, kCompletionRoute, kResponsesRoute, kEmbeddingsRoute, kTokenizeRoute},
                           path) == 0)
      throw Refusal{404, fmt::format("there is no {} {}", method, path), "", "not_found"};
    if (method != "POST") {
      connection.set_header("Allow", "POST");
      throw Refusal{405, path + " takes only POST"};
    }
    post(path, connection);
  }

  Json list_models() const {
    const Json model = {{"id", settings_.name},
                        {"object", "model"},
                        {"created", started_},
                        {"owned_by", "hexlm"},
                        {"takes_images", takes_images_}};
    Json models = Json::array({model});
    for (const std::string& adapter : adapters_)
      models.emplace_back(model).update({{"id", adapter}, {"parent", settings_.name}});
    return models;
  }

  void post(const std::string& path, Connection& connection) {
    if (connection.header("Content-Type").starts_with("multipart/") || connection.has_header("Content-Encoding"))
      throw Refusal{415, "the body must be plain JSON"};
    if (path == kTokenizeRoute) return tokenize(parse_body(connection.read_body()), connection);
    if (const bool embeds = value_of(model_.embedding_size()) > 0; embeds != (path == kEmbeddingsRoute))
      throw Refusal{400,
                    embeds ? "this model is an embedder, which answers only at /v1/embeddings"
                           : "this model writes text, and gives no embeddings",
                    "model"};
    if (path == kEmbeddingsRoute) return embed(EmbeddingRequest::parse(connection.read_body()), connection);
    if (path == kResponsesRoute) {
      ResponsesRequest request =
          ResponsesRequest::parse(parse_body(connection.read_body()), settings_.defaults, responses_);
      return complete(request.chat, connection, [&](const std::string& model, Connection* stream) {
        return std::make_unique<ItemResponder>(request, model, responses_, stream);
      });
    }
    Request request = Request::parse(parse_body(connection.read_body()), path == kChatRoute, settings_.defaults);
    complete(request, connection, [&](const std::string& model, Connection* stream) {
      return std::make_unique<CompletionResponder>(request, model, stream);
    });
  }

  /// Without adapters any name will do. With them, a mistyped one must not get the plain model's answers.
  std::string adapter_named(const std::string& model) const {
    if (std::ranges::count(adapters_, model) > 0) return model;
    if (adapters_.empty() || model.empty() || model == settings_.name) return "";
    throw Refusal{
        404,
        fmt::format("there is no model {}, but {} and its adapters {}", model, settings_.name, format_list(adapters_)),
        "model", "model_not_found"};
  }

  /// With the job's chat, once it is its turn.
  Job start(Request& request, Connection& connection) {
    request.options.adapter = adapter_named(request.model);
    Job job = {request, watcher_of(connection)};
    job.chat = slots_.take(*request.options.adapter + request.prompt, job.watcher.should_stop);
    if (job.chat == nullptr) refuse_cancelled();
    job.set_messages();
    return job;
  }

  /// As llama.cpp has it, with "content"; or as vLLM has it, with "prompt" or "messages".
  void tokenize(OrderedJson body, Connection& connection) {
    refuse_unsupported(body, {{"with_pieces", false}, {"return_token_strs", false}, {"parse_special", true}});
    std::vector<int32_t> tokens;
    if (body.contains("messages")) {
      Request request = Request::parse(std::move(body), /*is_chat=*/true, settings_.defaults);
      const Job job = start(request, connection);
      tokens = value_of(job.chat->tokenize(request.options, job.watcher));
    } else {
      bool adds_special = !body.contains("content");
      const OrderedJson text = body[adds_special ? "prompt" : "content"];
      if (!text.is_string()) throw Refusal{400, R"(the request needs a text as "prompt" or "content", or "messages")"};
      for (const char* key : {"add_special", "add_special_tokens"}) read_field(body, key, adds_special);
      const auto& given = text.get_ref<const std::string&>();
      tokens = value_of(adds_special ? model_.tokenize(given) : model_.tokenize_bare(given));
    }
    answer_with(connection, {{"tokens", tokens}, {"count", tokens.size()}, {"max_model_len", context_}});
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
    if (request.is_chat) {
      tokens = value_of(job.chat->count_tokens(request.options, job.watcher));
    } else {
      tokens = value_of(model_.tokenize(request.prompt)).size();
    }
    if (std::cmp_greater(tokens, context_) && !request.options.drop_old_turns)
      throw Refusal{400, fmt::format("the prompt has {} tokens, but the context holds {}", tokens, context_),
                    request.is_chat ? "messages" : "prompt", "context_length_exceeded"};
    if (request.is_chat && std::cmp_less_equal(tokens, context_)) return;
    api::ReplyOptions nothing = request.options;
    nothing.max_tokens = std::min(0, nothing.max_tokens.value_or(0));
    value_of(request.is_chat ? job.chat->reply(nothing) : job.chat->complete(request.prompt, nothing));
    job.set_messages();
  }

  /// The chat is given back before the answer ends, so that the client's next request finds it free.
  void complete(Request& request, Connection& connection, const MakeResponder& make_responder) {
    Job job = start(request, connection);
    prepare(job);
    const std::unique_ptr<Responder> responder = make_responder(
        request.options.adapter == "" ? settings_.name : request.model, request.streams ? &connection : nullptr);
    if (request.streams) connection.begin_events();
    std::optional<Refusal> failure;
    try {
      job.run(*responder);
    } catch (...) {
      failure = noted_refusal(500);
    }
    job.chat.reset();
    if (!request.streams)
      return answer_with(connection, failure ? failure->body() : responder->whole(), failure ? failure->status : 200);
    responder->end_stream(failure);
    connection.end_events();
  }

  const api::Model& model_;
  const Settings& settings_;
  Reporter& reporter_;
  std::vector<std::string> adapters_;
  Slots slots_;
  int context_ = value_of(value_of(api::Chat::start(model_, settings_.chat)).context());
  bool takes_images_ = value_of(model_.info()).takes_images;
  ResponseStore responses_;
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
