#include "server/server.hpp"

#include <httplib.h>

#include <future>

#include "api/bridge.hpp"
#include "server/client.hpp"
#include "server/response.hpp"
#include "server/slots.hpp"

namespace hexlm::server {
namespace {

void answer_with(httplib::Response& response, const Json& body, int status = 200) {
  response.status = status;
  response.set_content(format_json(body, -1), "application/json");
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

bool has_plain_body(const httplib::Request& request) {
  return !request.is_multipart_form_data() && !request.has_header("Content-Encoding");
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
      if (reply.finish_reason == "cancelled") throw Refusal{503, "the server is stopping"};
      response.end_choice(reply);
      if (request.options.seed) options.seed = *request.options.seed ^ int64_t { index + 1 } << 32;
    }
  }
};

class Server {
 public:
  Server(const api::Model& model, const Settings& settings, Reporter& reporter)
      : model_(model), settings_(settings), reporter_(reporter), slots_(model, settings) {
    constexpr int kSpareThreads = 8;  // for refusals and /health
    http_.new_task_queue = [&] { return new httplib::ThreadPool(settings.parallel + settings.queue + kSpareThreads); };
    // An idle connection would hold a thread, and a refused body would spoil the next request.
    http_.set_keep_alive_max_count(1);
    http_.set_tcp_nodelay(true);
    http_.set_socket_options([this](int socket) {
      const int yes = 1;  // and not its default, SO_REUSEPORT, with which two servers would share a port
      ::setsockopt(listener_ = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    if (!settings.api_key.empty())
      http_.set_default_headers(
          {{"Access-Control-Allow-Origin", "*"}, {"Access-Control-Allow-Headers", "Authorization, *"}});
    http_.set_pre_routing_handler(std::bind_front(&Server::screen, this));
    http_.set_error_handler(
        httplib::Server::Handler([](const httplib::Request& /*request*/, httplib::Response& response) {
          if (response.body.empty())
            answer_with(response, Refusal{response.status, "the request is no valid HTTP"}.body(), response.status);
        }));
    http_.Post(".*", httplib::Server::HandlerWithContentReader(std::bind_front(&Server::complete, this)));
  }

  void run(const std::function<void(const std::string&)>& on_ready) {
    const std::string& host = settings_.host;
    port_ = settings_.port == 0                        ? http_.bind_to_any_port(host)
            : http_.bind_to_port(host, settings_.port) ? settings_.port
                                                       : -1;
    if (port_ < 0)
      throw Error("cannot listen on port {} of {}", settings_.port, host)
          .with_hint("another program may have it; choose another with --port.");
    ::listen(listener_, SOMAXCONN);  // the library's backlog is 5
    if (settings_.api_key.empty() && !host.starts_with("127.") && host != "::1" && host != "localhost")
      reporter_.note("anyone who can reach this address can use the model; --api-key limits that");
    on_ready(fmt::format(fmt::runtime(host.find(':') == std::string::npos ? "http://{}:{}/v1" : "http://[{}]:{}/v1"),
                         host, port_));
    std::future<bool> listening = std::async(std::launch::async, [&] { return http_.listen_after_bind(); });
    while (listening.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      if (reporter_.cancelled()) http_.stop();
    }
    if (!listening.get()) throw Error("the server cannot accept connections any more");
  }

 private:
  static constexpr const char* kModelsRoute = "/v1/models";
  static constexpr const char* kChatRoute = "/v1/chat/completions";
  static constexpr const char* kCompletionRoute = "/v1/completions";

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

  std::optional<Refusal> objection_to(const httplib::Request& request) const {
    if (!settings_.api_key.empty() &&
        hash_text(request.get_header_value("Authorization")) != hash_text("Bearer " + settings_.api_key))
      return Refusal{401, "the API key is missing or wrong", "", "invalid_api_key"};
    if (settings_.api_key.empty() && request.has_header("Origin"))
      return Refusal{403, "requests from web pages are taken only with --api-key"};
    if (request.method == "GET" &&
        (request.path == kModelsRoute || request.path == kModelsRoute + ("/" + settings_.name)))
      return std::nullopt;
    if (request.path != kChatRoute && request.path != kCompletionRoute)
      return Refusal{404, fmt::format("there is no {} {}", request.method, request.path), "", "not_found"};
    if (request.method != "POST") return Refusal{405, request.path + " takes only POST"};
    if (!has_plain_body(request)) return Refusal{415, "the body must be plain JSON"};
    return std::nullopt;
  }

  /// Answers all that has no body to read.
  httplib::Server::HandlerResponse screen(const httplib::Request& request, httplib::Response& response) const {
    if (request.method == "POST" && has_plain_body(request)) return httplib::Server::HandlerResponse::Unhandled;
    const Json model = {{"id", settings_.name}, {"object", "model"}, {"created", started_}, {"owned_by", "hexlm"}};
    if ((request.method == "GET" || request.method == "HEAD") && request.path == "/health") {
      answer_with(response, {{"status", "ok"}});
    } else if (request.method == "OPTIONS" && !settings_.api_key.empty()) {
      response.status = 204;  // a browser asks before it sends the key
    } else if (const std::optional<Refusal> refusal = objection_to(request)) {
      answer_with(response, refusal->body(), refusal->status);
    } else {
      answer_with(response,
                  request.path == kModelsRoute ? Json{{"object", "list"}, {"data", Json::array({model})}} : model);
    }
    return httplib::Server::HandlerResponse::Handled;
  }

  /// It reads on for a while in what it refuses, since a client that is still sending would never see the answer.
  std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) const {
    constexpr int64_t kMostSkipped = 256 << 20;
    std::optional<Refusal> objection = objection_to(request);
    std::string body;
    int64_t excess = objection ? 0 : -settings_.body_bytes;
    const bool is_whole = reader([&](const char* data, size_t size) {
      excess += static_cast<int64_t>(size);
      if (excess <= 0) body.append(data, size);
      return excess <= kMostSkipped;
    });
    if (objection) throw std::move(*objection);
    if (excess > 0)
      throw Refusal{413, fmt::format("the request has more than {} bytes, which is --max-body", settings_.body_bytes)};
    if (!is_whole) throw Refusal{400, "the request's body is cut off"};
    return body;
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

  void complete(const httplib::Request& from, httplib::Response& to, const httplib::ContentReader& body) {
    int failure_status = 400;
    try {
      const auto job = std::make_shared<Job>(
          Job{Request::parse(read_body(from, body), from.path == kChatRoute, settings_.defaults)});
      job->watcher.on_note = std::bind_front(&Server::note, this);
      job->watcher.should_stop = [this, client = Client(from.remote_addr, from.remote_port, port_)] {
        return reporter_.cancelled() || client.has_left();
      };
      job->chat = slots_.take(job->request.prompt, job->watcher.should_stop);
      if (job->chat == nullptr) throw Refusal{503, "the server is stopping"};
      prepare(*job);
      failure_status = 500;
      if (job->request.streams) return stream(job, to);
      Response response(job->request, settings_.name);
      job->run(response);
      answer_with(to, response.whole());
    } catch (...) {
      const Refusal refusal = noted_refusal(failure_status);
      answer_with(to, refusal.body(), refusal.status);
    }
  }

  void stream(const std::shared_ptr<Job>& job, httplib::Response& to) const {
    to.set_header("Cache-Control", "no-cache");
    to.set_chunked_content_provider("text/event-stream", [this, job](size_t /*offset*/, httplib::DataSink& sink) {
      bool is_heard = true;
      const auto write = [&](const std::string& data) {
        const std::string event = "data: " + data + "\n\n";
        is_heard = is_heard && sink.write(event.data(), event.size());
      };
      job->watcher.should_stop = [&, has_left = job->watcher.should_stop] { return !is_heard || has_left(); };
      try {
        Response response(job->request, settings_.name, [&](const Json& event) { write(format_json(event, -1)); });
        job->run(response);
        response.end_stream();
      } catch (...) {
        write(format_json(noted_refusal(500).body(), -1));
      }
      job->chat.reset();
      write("[DONE]");
      sink.done();
      return true;
    });
  }

  const api::Model& model_;
  const Settings& settings_;
  Reporter& reporter_;
  Slots slots_;
  mutable std::mutex noting_;
  std::time_t started_ = std::time(nullptr);
  int listener_ = -1;
  int port_ = -1;
  httplib::Server http_;
};

}  // namespace

void serve(const api::Model& model, const Settings& settings, Reporter& reporter,
           const std::function<void(const std::string&)>& on_ready) {
  Server(model, settings, reporter).run(on_ready);
}

}  // namespace hexlm::server
