#include "engine/conversation.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "engine/conversation_file.hpp"
#include "text/codec.hpp"

namespace hexlm {
namespace {

/// Up to the next message of the user. Returns false if there is none.
bool drop_oldest_turn(std::vector<Turn>& turns) {
  const auto first = std::ranges::find_if(turns, [](const Turn& turn) { return turn.message.role != "system"; });
  if (first == turns.end()) return false;
  const auto next = std::find_if(first + 1, turns.end(), [](const Turn& turn) { return turn.message.role == "user"; });
  if (next == turns.end()) return false;
  turns.erase(first, next);
  return true;
}

bool offers_tools(const Demands& demands) {
  if (demands.tool_choice == "none") return false;
  const OrderedJson tools =
      demands.tools.empty() ? OrderedJson::array() : parse_ordered_json(demands.tools, "the list of tools");
  if (!tools.is_array() || !std::all_of(tools.begin(), tools.end(), std::mem_fn(&OrderedJson::is_object)))
    throw Error("the tools should be a JSON list of objects").with_kind(ErrorKind::Usage);
  if (!tools.empty()) return true;
  if (demands.tool_choice == "auto") return false;
  throw Error("the tool choice is \"{}\", but there are no tools", demands.tool_choice).with_kind(ErrorKind::Usage);
}

bool is_about_tools(const Message& message) {
  return message.role == "tool" || message.extra_json.find("\"tool_calls\":") != std::string::npos;
}

}  // namespace

int Conversation::context(Reporter& reporter) const {
  if (wanted_context_ == 0) return std::min(engine_.model(reporter).max_context(), kMostDefaultContext);
  const std::optional<int> declared = engine_.declared_context(reporter);
  if (const int most = declared ? *declared : engine_.model(reporter).graph().max_context; wanted_context_ > most)
    throw Error("a context of {} tokens was asked for, but the model has {}", wanted_context_, most);
  return wanted_context_;
}

int Conversation::most_context() const {
  return sequence_ != nullptr ? sequence_->context() : wanted_context_ > 0 ? wanted_context_ : kMostDefaultContext;
}

Prompt Conversation::encode(const std::vector<Turn>& turns, const AnswerOptions& options, Reporter& reporter) const {
  engine_.require_template();
  if (turns.empty()) throw Error("there is no message to answer").with_kind(ErrorKind::Usage);
  std::vector<Message> messages;
  Pictures pictures;
  for (const Turn& turn : turns) {
    messages.push_back(turn.message);
    pictures.insert(pictures.end(), turn.pictures.begin(), turn.pictures.end());
  }
  ChatOptions chat = options.chat;
  if (offers_tools(options.demands)) chat.tools_json = options.demands.tools;
  if (!chat.tools_json.empty() || std::ranges::any_of(messages, is_about_tools))
    spell_out_tools(engine_.tool_syntax(reporter), messages, chat);
  const TextCodec& codec = engine_.codec();
  FirstNotes notes = codec.first_notes(reporter);
  fit_roles(messages, codec, notes);
  return {codec.encode_chat(messages, chat, reporter), pictures, codec.tokenizer()};
}

AnswerForm Conversation::form_after(const Prompt& prompt, const Message& last, const AnswerOptions& options,
                                    Reporter& reporter) const {
  using Reasoning = AnswerForm::Reasoning;
  const TextCodec& codec = engine_.codec();
  const std::optional<ReasoningMarkers> markers = codec.reasoning_markers();
  AnswerForm form{.text_is_json = !options.demands.schema.empty(), .markers = markers.value_or(ReasoningMarkers())};
  form.reasoning = form.reasoning_after(prompt.tokens, codec.tokenizer());
  if (offers_tools(options.demands)) {
    form.tools = engine_.tool_syntax(reporter);
    form.must_call = options.demands.tool_choice != "auto";
    form.openings = call_openings(*form.tools, options.demands);
    form.arguments_may_begin = arguments_test(options.demands);
  }
  const bool is_forced = form.text_is_json || form.must_call;
  if (options.chat.continues_last) {
    if (is_forced)
      throw Error("a message that is continued cannot go with a schema or a forced call").with_kind(ErrorKind::Usage);
    if (form.reasoning == Reasoning::Possible) form.reasoning = form.reasoning_within(last.content);
  }
  // A grammar would lead a model that knows no reasoning into one, which it would never end.
  if (is_forced && !markers && form.reasoning == Reasoning::Possible) form.reasoning = Reasoning::None;
  return form;
}

std::unique_ptr<TokenFilter> Conversation::filter_for(const AnswerForm& form, const AnswerOptions& options,
                                                      Reporter& reporter) const {
  if (!form.tools && !form.text_is_json) return nullptr;
  if (options.generate.ignore_eos || (form.text_is_json && !options.stop_strings.empty())) {
    throw Error("{} would break the JSON of a schema or a tool call",
                options.generate.ignore_eos ? "ignoring stop tokens" : "a stop string")
        .with_kind(ErrorKind::Usage);
  }
  Grammar grammar;
  const TextCodec& codec = engine_.codec();
  FirstNotes notes = codec.first_notes(reporter);
  const RuleId root = answer_rule(grammar, form, options.demands, notes);
  return std::make_unique<TokenFilter>(std::move(grammar), root, engine_.token_trie(), codec.tokenizer(),
                                       codec.stop_tokens(), options.generate.keep_special);
}

Prompt Conversation::prompt(const AnswerOptions& options, Reporter& reporter) const {
  Prompt whole = encode(turns_, options, reporter);
  filter_for(form_after(whole, turns_.back().message, options, reporter), options, reporter);
  adapter_for(options, reporter);
  return whole;
}

AdapterId Conversation::adapter_for(const AnswerOptions& options, Reporter& reporter) const {
  const std::string name = options.adapter.value_or(adapter_);
  return name.empty() ? kNoAdapter : engine_.model(reporter).graph().find_adapter(name);
}

Sequence& Conversation::sequence_for(const Prompt& prompt, const AnswerOptions& options, Reporter& reporter) {
  if (sequence_ == nullptr) {
    if (const std::optional<int> compiled = engine_.compiled_context()) check_prompt(prompt, *compiled);
    if (const std::optional<int> declared = engine_.declared_context(reporter))
      check_prompt(prompt, std::min(*declared, most_context()));
    const int rows = context(reporter);  // which may refuse before the weights are downloaded
    sequence_ = engine_.model(reporter).start(rows);
  }
  sequence_->use_adapter(adapter_for(options, reporter));
  return *sequence_;
}

Answer Conversation::answer(const Prompt& prompt, const AnswerForm& form, const AnswerOptions& options,
                            const AnswerSinks& sinks, Reporter& reporter) {
  const std::unique_ptr<TokenFilter> filter = filter_for(form, options, reporter);
  StopCutter cutter(options.stop_strings);
  Sequence& sequence = sequence_for(prompt, options, reporter);
  if (options.generate.speculate && !drafter_) {
    if (const Model* draft = engine_.draft(reporter)) drafter_.emplace(*draft, sequence);
  }
  Answer result;
  const auto gather = [](std::string& all, const TextSink& sink) {
    return [&](std::string_view piece) {
      all += piece;
      if (sink && !piece.empty()) sink(piece);
    };
  };
  const auto pass_text = gather(result.text, sinks.text);
  const auto with_id = [&](ToolCall call) {
    constexpr size_t kIdDigits = 16;
    const std::string place = hash_bytes(std::as_bytes(std::span(prompt.tokens))) + std::to_string(result.calls.size());
    call.id = "call_" + hash_text(place + call.name + call.arguments).substr(0, kIdDigits);
    return call;
  };
  const auto take_call = [&](ToolCall call) {
    if (cutter.stopped()) return;
    pass_text(cutter.flush());
    result.calls.push_back(with_id(std::move(call)));
    if (sinks.call) sinks.call(result.calls.back());
  };
  AnswerSplitter splitter(form, {gather(result.reasoning, sinks.reasoning),
                                 [&](std::string_view piece) { pass_text(cutter.push(piece)); }, take_call});
  GenerateOptions generating = options.generate;
  generating.filter = filter.get();
  generating.drafter = drafter_ ? &*drafter_ : nullptr;
  generating.has_stopped = [&] { return cutter.stopped(); };
  result.generation = generate(
      sequence, engine_.codec(), prompt, generating, [&](std::string_view piece) { splitter.push(piece); }, reporter);
  const std::optional<ToolCall> unfinished = splitter.finish();
  pass_text(cutter.flush());
  FinishReason& reason = result.generation.finish_reason;
  if (cutter.stopped() && reason == FinishReason::Length) reason = FinishReason::Stop;
  if (unfinished && !cutter.stopped()) result.unfinished_call = with_id(*unfinished);
  return result;
}

Answer Conversation::reply(std::optional<Turn> turn, const AnswerOptions& options, const AnswerSinks& sinks,
                           Reporter& reporter) {
  std::vector<Turn> turns = turns_;
  if (turn) turns.push_back(std::move(*turn));
  Prompt whole = encode(turns, options, reporter);
  if (options.drops_turns) {
    const int rows = context(reporter);
    const int answer_room = std::min(options.generate.max_tokens.value_or(rows), rows / 4);
    int dropped = 0;
    for (; std::ssize(whole.tokens) + answer_room > rows && drop_oldest_turn(turns); ++dropped)
      whole = encode(turns, options, reporter);
    if (dropped > 0 && std::ssize(whole.tokens) <= rows) {
      reporter.note(fmt::format("the context of {} tokens is full: dropped the oldest {}", rows,
                                dropped == 1 ? "turn" : fmt::format("{} turns", dropped)));
    }
  }
  AnswerOptions answering = options;
  if (options.chat.continues_last) answering.generate.text_start = TextStart::Continuation;
  Answer result = answer(whole, form_after(whole, turns.back().message, options, reporter), answering, sinks, reporter);
  Message message = assistant_message(result.text, result.reasoning, result.calls);
  if (options.chat.continues_last) {
    message.role = turns.back().message.role;
    message.content.insert(0, turns.back().message.content);
    turns.pop_back();
  }
  turns.push_back({std::move(message)});
  turns_ = std::move(turns);
  return result;
}

Answer Conversation::complete(std::string_view text, AnswerOptions options, const AnswerSinks& sinks,
                              Reporter& reporter) {
  if (offers_tools(options.demands)) throw Error("tools go only with a chat").with_kind(ErrorKind::Usage);
  options.generate.text_start = TextStart::Continuation;
  return answer(engine_.codec().encode_plain(text), {.text_is_json = !options.demands.schema.empty()}, options, sinks,
                reporter);
}

/// Behind a system prompt, that is as much as any two questions would have in common.
void Conversation::read_ahead(const AnswerOptions& options, Reporter& reporter) {
  const auto before = [&](const char* question) {
    std::vector<Turn> turns = turns_;
    if (turns.back().message.role == "system") turns.push_back({{"user", question}});
    return encode(turns, options, reporter);
  };
  Prompt prompt = before("a");
  const Tokens other = before("z").tokens;
  prompt.tokens.erase(std::ranges::mismatch(prompt.tokens, other).in1, prompt.tokens.end());
  if (prompt.tokens.empty()) return;
  generate(sequence_for(prompt, options, reporter), engine_.codec(), prompt, {.max_tokens = 1, .speculate = false}, {},
           reporter);
  reporter.check_cancelled();
}

void Conversation::save(const fs::path& path, const AnswerOptions& options, Reporter& reporter) {
  if (!turns_.empty() && turns_.back().message.role != "assistant") read_ahead(options, reporter);
  if (sequence_ == nullptr) sequence_ = engine_.model(reporter).start(context(reporter));
  adapter_for(options, reporter);
  ConversationFile{turns_, options.adapter.value_or(adapter_), sequence_->save()}.write(path, engine_, reporter);
}

void Conversation::load(const fs::path& path, Reporter& reporter) {
  ConversationFile file = ConversationFile::read(path, engine_, reporter);
  if (sequence_ == nullptr) sequence_ = engine_.model(reporter).start(context(reporter));
  if (!within(path.string(), [&] { return sequence_->restore(file.sequence); }))
    reporter.note(fmt::format(
        "{} was saved on another backend or with a longer context, so its messages will be read again", path.string()));
  turns_ = std::move(file.turns);
  adapter_ = file.adapter;
}

}  // namespace hexlm
