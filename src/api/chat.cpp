#include <condition_variable>
#include <thread>

#include "api/bridge.hpp"
#include "base/strings.hpp"
#include "engine/conversation.hpp"
#include "image/image.hpp"

namespace hexlm {

struct ChatState {
  ChatState(std::shared_ptr<Engine> shared, const api::ChatOptions& options)
      : engine(std::move(shared)),
        conversation(*engine, options.context, options.adapter),
        most_image_tokens(options.max_image_tokens) {}

  std::shared_ptr<Engine> engine;
  Conversation conversation;
  int most_image_tokens;

  std::atomic<bool> stop = false;
  std::mutex mutex;
  std::condition_variable has_ended;
  std::optional<std::thread::id> caller;  // of the call that is running
};

namespace {

/// One call's hold on a chat. It keeps the state alive, since the Chat itself may go meanwhile.
class ChatCall {
 public:
  ChatCall(std::shared_ptr<ChatState> state, const api::Listener& listener)
      : state_(std::move(state)), listener_(listener), reporter_(listener, state_ ? &state_->stop : nullptr) {
    if (state_ == nullptr) throw Error("the chat has been moved from").with_kind(ErrorKind::Usage);
    const std::lock_guard lock(state_->mutex);
    if (state_->caller)
      throw Error("the chat is busy with another call")
          .with_hint("start a chat for each thread.")
          .with_kind(ErrorKind::Usage);
    state_->caller = std::this_thread::get_id();
    state_->stop = false;
  }
  ChatCall(const ChatCall&) = delete;
  ChatCall& operator=(const ChatCall&) = delete;
  ~ChatCall() {
    const std::lock_guard lock(state_->mutex);
    state_->caller.reset();
    state_->has_ended.notify_all();
  }

  int context() { return conversation().context(reporter_); }
  Conversation& conversation() { return state_->conversation; }

  Turn turn_of(const api::Message& message) {
    Turn turn{message_with_images(message.text, static_cast<int>(message.images.size()))};
    turn.message.role = message.role;
    for (const std::string& file : message.images) turn.pictures.push_back(picture_of(file, turn.pictures.size()));
    return turn;
  }

  std::vector<Turn> turns_of(std::string_view json, const std::vector<std::string>& images) {
    std::vector<Turn> turns;
    size_t count = 0;
    size_t given = 0;
    for (Message& message : parse_messages(json, "the chat")) {
      Pictures pictures;
      for (const std::string& source : take_image_sources(message)) {
        if (!source.empty() && !source.starts_with("data:"))
          throw Error("an image is named by a URL or a path, but hexlm opens no URLs or paths in messages")
              .with_hint("give it as a data URL.");
        if (!source.empty() || ++given <= images.size())
          pictures.push_back(picture_of(source.empty() ? images[given - 1] : read_data_url(source), count++));
      }
      turns.push_back({normalized(std::move(message)), std::move(pictures)});
    }
    if (given == images.size()) return turns;
    throw Error("the messages have {} image parts without data, but {} images go with them", given, images.size())
        .with_kind(ErrorKind::Usage);
  }

  Tokens prompt(const api::ReplyOptions& options) { return conversation().prompt(own(options), reporter_).tokens; }

  api::Reply reply(std::optional<Turn> turn, const api::ReplyOptions& options) {
    return public_reply(conversation().reply(std::move(turn), own(options), sinks(), reporter_));
  }

  api::Reply complete(std::string_view text, const api::ReplyOptions& options) {
    return public_reply(conversation().complete(text, own(options), sinks(), reporter_));
  }

  void save(const fs::path& path, const api::ReplyOptions& options) {
    conversation().save(path, own(options), reporter_);
  }
  void load(const fs::path& path) { conversation().load(path, reporter_); }

 private:
  /// A few bytes can become megabytes of tiles, so they are counted as they come.
  std::shared_ptr<Picture> picture_of(std::string_view file, size_t index) {
    reporter_.check_cancelled();
    if (const int context = conversation().most_context(); image_tokens_ > context)
      throw Error("the first {} images have {} tokens, but the context holds {}", index, image_tokens_, context)
          .with_hint("give fewer, or lower --max-image-tokens.");
    const Vision& vision = state_->engine->vision(reporter_);
    auto picture = within(fmt::format("image {}", index + 1),
                          [&] { return vision.prepare(decode_image(file), state_->most_image_tokens, reporter_); });
    image_tokens_ += picture->layout().tokens();
    return picture;
  }

  AnswerOptions own(const api::ReplyOptions& given) const {
    constexpr int kMostTopLogprobs = 100;
    if (given.max_tokens.value_or(0) < 0 || given.top_logprobs < 0 || given.top_logprobs > kMostTopLogprobs)
      throw Error("max_tokens must be from 0, and top_logprobs from 0 to {}", kMostTopLogprobs)
          .with_kind(ErrorKind::Usage);
    for (const auto& entry : given.logit_bias) {
      if (entry.first < 0 || entry.first >= state_->engine->codec().tokenizer().size())
        throw Error("logit_bias names {}, which is no token of this model", entry.first).with_kind(ErrorKind::Usage);
    }
    AnswerOptions options = {.generate = {.max_tokens = given.max_tokens,
                                          .ignore_eos = given.ignore_eos,
                                          .sampling = sampling_of(given),
                                          .speculate = given.speculate,
                                          .keep_special = given.keep_special,
                                          .top_logprobs = given.top_logprobs,
                                          .full_head = given.full_head},
                             .chat = {.thinking = given.thinking,
                                      .parse_special_in_messages = given.parse_special,
                                      .continues_last = given.continue_final_message},
                             .demands = {given.schema, given.tools, given.tool_choice, given.parallel_tool_calls},
                             .drops_turns = given.drop_old_turns,
                             .stop_strings = given.stop,
                             .adapter = given.adapter};
    if (!listener_.on_token) return options;
    options.generate.on_token = [this](ScoredToken chosen, const std::vector<ScoredToken>& likeliest) {
      const auto with_bytes = [&](ScoredToken scored) {
        return api::ScoredToken{scored.token, state_->engine->codec().tokenizer().bytes_of(scored.token),
                                scored.logprob};
      };
      listener_.on_token(with_bytes(chosen), map_to_vector(likeliest, with_bytes));
    };
    return options;
  }

  AnswerSinks sinks() const {
    return {listener_.on_reasoning, listener_.on_text, [this](const ToolCall& call) {
              if (listener_.on_tool_call) listener_.on_tool_call({call.id, call.name, call.arguments});
            }};
  }

  static api::Reply public_reply(const Answer& answer) {
    const Generation& run = answer.generation;
    const bool calls = run.finish_reason == FinishReason::Stop && !answer.calls.empty();
    api::Reply reply = {answer.text,
                        answer.reasoning,
                        {},
                        std::string(calls ? "tool_calls" : name_of(run.finish_reason)),
                        run.prompt,
                        run.tokens,
                        run.logprobs,
                        run.reused,
                        run.images_encoded,
                        run.guessed,
                        run.guessed_right,
                        run.prefill_seconds,
                        run.decode_seconds};
    reply.draft_steps = run.draft_steps;
    for (const auto& [id, name, arguments] : answer.calls) reply.tool_calls.push_back({id, name, arguments});
    if (const std::optional<ToolCall>& cut = answer.unfinished_call)
      reply.unfinished_call = {cut->id, cut->name, cut->arguments};
    return reply;
  }

  std::shared_ptr<ChatState> state_;
  const api::Listener& listener_;
  ListeningReporter reporter_;
  int image_tokens_ = 0;
};

template <class Work>
auto on_chat(const std::shared_ptr<ChatState>& state, const api::Listener& listener, const Work& work) noexcept {
  return guarded([&] {
    ChatCall call(state, listener);
    return work(call);
  });
}

}  // namespace

namespace api {

Result<Chat> Chat::start(const Model& model, const ChatOptions& options) noexcept {
  return guarded([&] {
    if (options.context < 0 || options.max_image_tokens < 0)
      throw hexlm::Error("context and max_image_tokens must be from 0").with_kind(ErrorKind::Usage);
    model.engine();
    return Chat(std::make_shared<ChatState>(model.engine_, options));
  });
}

Chat& Chat::operator=(Chat other) noexcept {
  std::swap(state_, other.state_);
  return *this;
}

Chat::~Chat() {
  if (state_ == nullptr) return;
  std::unique_lock lock(state_->mutex);
  state_->stop = true;
  state_->has_ended.wait(lock, [&] { return !state_->caller || state_->caller == std::this_thread::get_id(); });
}

void Chat::cancel() noexcept {
  if (state_ != nullptr) state_->stop = true;
}

Status Chat::add(const Message& message, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) {
    call.conversation().add(call.turn_of(message));
    return std::monostate();
  });
}

Status Chat::add_json(std::string_view messages, const std::vector<std::string>& images,
                      const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) {
    for (Turn& turn : call.turns_of(messages, images)) call.conversation().add(std::move(turn));
    return std::monostate();
  });
}

Result<int> Chat::context() noexcept {
  return on_chat(state_, {}, [](ChatCall& call) { return call.context(); });
}

Status Chat::save(const std::string& path, const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) {
    call.save(path, options);
    return std::monostate();
  });
}

Status Chat::load(const std::string& path, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) {
    call.load(path);
    return std::monostate();
  });
}

Status Chat::reset() noexcept {
  return on_chat(state_, {}, [](ChatCall& call) {
    call.conversation().clear();
    return std::monostate();
  });
}

Result<Reply> Chat::reply(const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) { return call.reply(std::nullopt, options); });
}

Result<Reply> Chat::send(const Message& message, const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) { return call.reply(call.turn_of(message), options); });
}

Result<Reply> Chat::complete(std::string_view text, const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) { return call.complete(text, options); });
}

Result<std::vector<int32_t>> Chat::tokenize(const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) { return call.prompt(options); });
}

Result<int> Chat::count_tokens(const ReplyOptions& options, const Listener& listener) noexcept {
  return on_chat(state_, listener, [&](ChatCall& call) { return static_cast<int>(call.prompt(options).size()); });
}

}  // namespace api
}  // namespace hexlm
