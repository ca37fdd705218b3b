#include "server/server.hpp"

#include <httplib.h>

#include <future>

#include "api/bridge.hpp"
#include "engine/conversation.hpp"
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

/// One request, from its turn on a chat to its end.
struct Job {
  Request request;
  std::function<bool()> is_unwanted;
  std::shared_ptr<api::Chat> chat;

  api::Reply run(Response& response) const {
    api::Listener listener = response.listener();
    listener.should_stop = is_unwanted;
    api::Reply reply = value_of(request.is_chat ? chat->reply(request.options, listener)
                                                : chat->complete(request.prompt, request.options, listener));
    if (reply.finish_reason == "cancelled") throw Refusal{503, "the server is stopping"};
    return reply;
  }
};

class Server {
 public:
  Server(const api::Model& model, const Settings& settings, Reporter& reporter)
      : model_(model),
        settings_(settings),
        reporter_(reporter),
        slots_(model, settings),
        context_(settings.chat.context) {
    constexpr int kSpareThreads = 8;  // for refusals and /health
    if (context_ == 0) context_ = std::min(value_of(model.info()).context, Conversation::kMostDefaultContext);
    http_.new_task_queue = [&] { return new httplib::ThreadPool(settings.parallel + settings.queue + kSpareThreads); };
    http_.set_keep_alive_max_count(
        1);  // an idle connection would hold a thread, and a refused body would spoil the next request
    http_.set_tcp_nodelay(true);
    http_.set_socket_options([this](int socket) {
      const int yes = 1;  // and not its default, SO_REUSEPORT, with which two servers would share a port
      ::setsockopt(listener_ = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    http_.set_pre_routing_handler(std::bind_front(&Server::screen, this));
    http_.set_error_handler(
        httplib::Server::Handler([](const httplib::Request& /*request*/, httplib::Response& response) {
          if (response.body.empty())
            answer_with(response, Refusal{response.status, "the request is no valid HTTP"}.body(), response.status);
        }));
    for (const bool is_chat : {true, false}) {
      http_.Post(is_chat ? kChatRoute : kCompletionRoute,
                 [this, is_chat](const httplib::Request& request, httplib::Response& response,
                                 const httplib::ContentReader& body) { complete(is_chat, request, response, body); });
    }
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
  static constexpr const char* kChatRoute = "/v1/chat/completions";
  static constexpr const char* kCompletionRoute = "/v1/completions";

  /// Answers all that needs no body, before any is read.
  httplib::Server::HandlerResponse screen(const httplib::Request& request, httplib::Response& response) const {
    const auto refuse = [&](const Refusal& refusal) { answer_with(response, refusal.body(), refusal.status); };
    const Json model = {{"id", settings_.name}, {"object", "model"}, {"created", started_}, {"owned_by", "hexlm"}};
    const bool gets = request.method == "GET";
    if (gets && request.path == "/health") {
      answer_with(response, {{"status", "ok"}});
    } else if (!settings_.api_key.empty() &&
               hash_text(request.get_header_value("Authorization")) != hash_text("Bearer " + settings_.api_key)) {
      refuse({401, "the API key is missing or wrong", "", "invalid_api_key"});
    } else if (settings_.api_key.empty() && request.has_header("Origin")) {
      refuse({403, "requests from web pages are taken only with --api-key"});
    } else if (gets && request.path == "/v1/models") {
      answer_with(response, {{"object", "list"}, {"data", Json::array({model})}});
    } else if (gets && request.path == "/v1/models/" + settings_.name) {
      answer_with(response, model);
    } else if (request.path != kChatRoute && request.path != kCompletionRoute) {
      refuse({404, fmt::format("there is no {} {}", request.method, request.path), "", "not_found"});
    } else if (request.method != "POST") {
      refuse({405, request.path + " takes only POST"});
    } else if (request.is_multipart_form_data() || request.has_header("Content-Encoding")) {
      refuse({415, "the body must be plain JSON"});
    } else {
      return httplib::Server::HandlerResponse::Unhandled;
    }
    return httplib::Server::HandlerResponse::Handled;
  }

  /// It reads on for a while past the limit, since a client that is still sending would never see the answer.
  std::string read_body(const httplib::ContentReader& reader) const {
    constexpr int64_t kMostSkipped = 256 << 20;
    std::string body;
    int64_t excess = -settings_.body_bytes;
    const bool is_whole = reader([&](const char* data, size_t size) {
      excess += static_cast<int64_t>(size);
      if (excess <= 0) body.append(data, size);
      return excess <= kMostSkipped;
    });
    if (excess > 0)
      throw Refusal{413, fmt::format("the request has more than {} bytes, which is --max-body", settings_.body_bytes)};
    if (!is_whole) throw Refusal{400, "the request's body is cut off"};
    return body;
  }

  /// Whatever is wrong with a request shows here, while the status can still say so.
  void prepare(const Job& job) const {
    const Request& request = job.request;
    size_t tokens = 0;
    value_of(job.chat->reset());
    if (request.is_chat) {
      value_of(job.chat->add_json(request.prompt));
      tokens = value_of(job.chat->count_tokens(request.options));
    } else {
      tokens = value_of(model_.tokenize(request.prompt)).size();
    }
    if (tokens > static_cast<size_t>(context_))
      throw Refusal{400, fmt::format("the prompt has {} tokens, but the context holds {}", tokens, context_),
                    request.is_chat ? "messages" : "prompt", "context_length_exceeded"};
    if (request.is_chat) return;
    api::ReplyOptions nothing = request.options;
    nothing.max_tokens = std::min(0, *nothing.max_tokens);
    value_of(job.chat->complete(request.prompt, nothing));
  }

  void complete(bool is_chat, const httplib::Request& from, httplib::Response& to, const httplib::ContentReader& body) {
    int failure_status = 400;
    try {
      const auto job = std::make_shared<Job>(Job{Request::parse(read_body(body), is_chat)});
      job->is_unwanted = [this, client = Client(from.remote_addr, from.remote_port, port_)] {
        return reporter_.cancelled() || client.has_left();
      };
      job->chat = slots_.take(job->request.prompt, job->is_unwanted);
      if (job->chat == nullptr) throw Refusal{503, "the server is stopping"};
      prepare(*job);
      failure_status = 500;
      if (job->request.streams) return stream(job, to);
      Response response(job->request, settings_.name);
      answer_with(to, response.whole(job->run(response)));
    } catch (...) {
      const Refusal refusal = caught_refusal(failure_status);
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
      job->is_unwanted = [&, has_left = job->is_unwanted] { return !is_heard || has_left(); };
      try {
        Response response(job->request, settings_.name, [&](const Json& event) { write(format_json(event, -1)); });
        response.end_stream(job->run(response));
      } catch (...) {
        write(format_json(caught_refusal(500).body(), -1));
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
  int context_;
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
