// hexlm's C++ API. Nothing here throws or prints. docs/reference/api.md is its manual.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hexlm {
class Engine;
struct ChatState;
}  // namespace hexlm

namespace hexlm::api {

struct Error {
  enum class Kind { Refused = 1, Usage, Unverified, Cancelled };

  Kind kind = Kind::Refused;
  std::string message;
  std::string hint;  // what to do about it; may be empty
};

/// A value or an error. Only the one that it holds may be read.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : outcome_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : outcome_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return outcome_.index() == 0; }
  T& operator*() { return *std::get_if<0>(&outcome_); }
  const T& operator*() const { return *std::get_if<0>(&outcome_); }
  T* operator->() { return std::get_if<0>(&outcome_); }
  const T* operator->() const { return std::get_if<0>(&outcome_); }
  const Error& error() const { return *std::get_if<1>(&outcome_); }

 private:
  std::variant<T, Error> outcome_;
};
using Status = Result<std::monostate>;

struct LoadOptions {
  std::string backend = "auto";    // or "cpu", "npu", "hybrid", "emulator"
  int threads = 0;                 // 0: one for each fast core
  std::vector<std::string> parts;  // the folders of a deployed package's other parts
  std::string qnn_folder;
  std::string cache_folder;  // for what a first load has checked; an app should name its own
  std::string soc;           // whose build a PC emulates or simulates
  int kv_bits = 0;           // on the CPU: 8 or 16; 0 for 8 where the package has been found to bear that
  int chunk = 0;             // rows that the CPU runs at once
  bool lazy = false;         // the weights wait for the first answer

  // Only with libhexlm_tools, which also loads hub ids, checkpoints, adapters and .mllm files.
  std::string weights;  // "float", "w8" (the default) or "w4"
  std::string base;
  std::string config;
  std::string tokenizer;
  std::string like;

  std::vector<std::string> user_tokens;  // special tokens that count in messages, and show in answers
  int context = 0;                       // for which a phone's NPU keeps room from the start; 0 for the build's longest
  std::string draft_model;  // a small model that guesses tokens; by default the package's own, if any; or "none"
  bool full_head = false;   // the CPU computes even unlikely tokens' logits in 8 bits
};

struct ChatOptions {
  int context = 0;           // 0: the model's own, up to 32,768 tokens
  int max_image_tokens = 0;  // for each image; 0: as the model has it
  std::string adapter;       // one of `Model::adapters`; empty for none
};

struct ReplyOptions {
  std::optional<int> max_tokens;
  float temperature = 0.7F;  // 0 is greedy
  int top_k = 40;
  float top_p = 0.95F;
  float min_p = 0;
  float repetition_penalty = 1;
  std::optional<int64_t> seed;
  std::vector<std::string> stop;     // they end the text, and not reasoning or a call
  std::optional<bool> thinking;      // the template's switch
  std::string schema;                // JSON Schema, which the text then keeps to
  std::string tools;                 // a JSON list, as OpenAI has them
  std::string tool_choice = "auto";  // or "none", "required", or a tool's name
  bool parallel_tool_calls = true;
  int top_logprobs = 0;        // how many of the likeliest tokens `on_token` gets
  bool drop_old_turns = true;  // when the context is full; else that is an error
  bool ignore_eos = false;
  bool speculate = true;
  bool parse_special = false;           // lets special tokens in messages count as such
  bool keep_special = false;            // shows those that the model writes, but for the one that stops it
  bool continue_final_message = false;  // the answer goes on from the last message, and joins it
  float frequency_penalty = 0;          // these three as OpenAI has them
  float presence_penalty = 0;
  std::map<int32_t, float> logit_bias;
  bool full_head = false;              // for exact logprobs on the CPU; `top_logprobs` implies it
  std::optional<std::string> adapter;  // for this reply, in the place of the chat's; empty for none
};

struct Message {
  std::string role = "user";
  std::string text;
  std::vector<std::string> images;  // the bytes of JPEG, PNG or WebP files, which come before the text
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object that is valid by the tool's schema, as far as that can be enforced
};

struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::string finish_reason;  // "stop", "length", "tool_calls" or "cancelled"
  std::vector<int32_t> prompt_ids;
  std::vector<int32_t> ids;
  std::vector<float> logprobs;  // before any sampling setting
  int reused_tokens = 0;        // of the prompt, from the KV cache
  int images_encoded = 0;
  int guessed = 0;
  int guessed_right = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
  std::optional<ToolCall> unfinished_call;  // that was cut off; its arguments are as far as they got
  int draft_steps = 0;                      // how often the draft model ran
};

struct ScoredToken {
  int32_t id = 0;
  std::string_view bytes;  // maybe part of a character; valid as long as the model
  float logprob = 0;
};

struct Progress {
  std::string_view label;
  int64_t done = 0;
  int64_t total = 0;    // 0 if unknown
  int64_t resumed = 0;  // the part of `done` that an earlier run did
  bool in_bytes = false;
  double seconds = 0;
  bool ended = false;

  // Where the work is one step of a long job, such as quantizing.
  std::optional<double> job_done;  // from 0 to 1
  std::optional<double> job_seconds_left;
};

/// Each is optional, and runs on the calling thread. Every piece of text is whole UTF-8. An exception from one ends the
/// call with an Error.
struct Listener {
  std::function<void(std::string_view)> on_text;
  std::function<void(std::string_view)> on_reasoning;
  std::function<void(const ToolCall&)> on_tool_call;
  std::function<void(const ScoredToken& chosen, const std::vector<ScoredToken>& likeliest)> on_token;
  std::function<void(std::string_view)> on_note;
  std::function<void(const Progress&)> on_progress;
  std::function<bool()> should_stop;
};

struct ModelInfo {
  std::string backend;  // the one that it runs on
  int context = 0;      // the most that a chat can have
  bool takes_images = false;
  bool has_chat_template = false;
};

struct EmbedOptions {
  int dimensions = 0;  // keeps only so many, for a model that was trained for that; 0: all
  int context = 0;     // the most tokens of a text; 0: as many as the model takes
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // one for each text, of unit length
  int tokens = 0;                           // of all texts
};

/// Weights that any number of chats and threads share. Copies are the same model, which lasts as long as any chat.
class Model {
 public:
  static Result<Model> load(const std::string& path, const LoadOptions& options = {},
                            const Listener& listener = {}) noexcept;

  /// A lazy model is loaded for it.
  Result<ModelInfo> info(const Listener& listener = {}) const noexcept;
  /// The defaults, but with the sampling that the model's generation_config.json asks for.
  Result<ReplyOptions> suggested_options() const noexcept;
  /// Special tokens in the text count as such.
  Result<std::vector<int32_t>> tokenize(std::string_view text) const noexcept;

  /// The same without the tokens, such as a BOS, that the tokenizer puts around any text.
  Result<std::vector<int32_t>> tokenize_bare(std::string_view text) const noexcept;
  /// The names of the LoRA adapters that its chats can switch to. A lazy model is loaded for it.
  Result<std::vector<std::string>> adapters() const noexcept;

  /// The channels of an embedder's vectors; 0 for a model that writes text. A lazy model is loaded for it.
  Result<int> embedding_size() const noexcept;
  /// Only of an embedder. A text that does not fit the context is an error, and is never cut.
  Result<Embeddings> embed(const std::vector<std::string>& texts, const EmbedOptions& options = {},
                           const Listener& listener = {}) const noexcept;

 private:
  friend class Chat;
  explicit Model(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}
  Engine& engine() const;

  std::shared_ptr<Engine> engine_;
};

/// Messages, and a KV cache. It serves one call at a time, and refuses a second; only `cancel` and the destructor may
/// come from another thread, or from a listener.
class Chat {
 public:
  static Result<Chat> start(const Model& model, const ChatOptions& options = {}) noexcept;
  Chat(Chat&& other) noexcept = default;
  Chat& operator=(Chat other) noexcept;
  /// Cancels a running call, and unless it comes from that call's listener, waits for its end.
  ~Chat();

  /// Such as a system prompt, an earlier turn, or with the role "tool" a call's result.
  Status add(const Message& message, const Listener& listener = {}) noexcept;
  /// A list in OpenAI's form. An image part has a data URL, or else takes the next of `images`. Nothing is opened.
  Status add_json(std::string_view messages, const std::vector<std::string>& images = {},
                  const Listener& listener = {}) noexcept;
  /// Answers what has been added, and adds the answer. A cancelled call gives what it has.
  Result<Reply> reply(const ReplyOptions& options = {}, const Listener& listener = {}) noexcept;
  /// `add` and `reply`. After an error the chat is as it was.
  Result<Reply> send(const Message& message, const ReplyOptions& options = {}, const Listener& listener = {}) noexcept;
  /// Continues a plain text, without the template and the messages.
  Result<Reply> complete(std::string_view text, const ReplyOptions& options = {},
                         const Listener& listener = {}) noexcept;

  /// The prompt that `reply` would read, or its error about the options.
  Result<std::vector<int32_t>> tokenize(const ReplyOptions& options = {}, const Listener& listener = {}) noexcept;
  Result<int> count_tokens(const ReplyOptions& options = {}, const Listener& listener = {}) noexcept;
  /// The tokens of prompt and answer that it holds. A lazy model is loaded for it.
  Result<int> context() noexcept;

  /// Writes the messages and the KV cache to a file. Messages that wait for an answer, such as a system prompt, are
  /// read first; give the tools and the `thinking` that later replies will have.
  Status save(const std::string& path, const ReplyOptions& options = {}, const Listener& listener = {}) noexcept;
  /// Takes them back with their adapter, in the place of its own. It refuses a damaged file, or another model's.
  Status load(const std::string& path, const Listener& listener = {}) noexcept;

  /// Forgets the messages. The KV cache serves the next prompt as far as that agrees with it.
  Status reset() noexcept;
  /// Stops the call that is running, if one is.
  void cancel() noexcept;

 private:
  explicit Chat(std::shared_ptr<ChatState> state) : state_(std::move(state)) {}

  std::shared_ptr<ChatState> state_;
};

/// Of a deployed package, given its part "common": all the parts that this device needs, such as "SM8650" or "cpu".
Result<std::vector<std::string>> parts_needed(const std::string& common, const LoadOptions& options = {}) noexcept;

const char* version() noexcept;

}  // namespace hexlm::api
