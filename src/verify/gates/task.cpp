#include "verify/gates/task.hpp"

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "formats/records.hpp"

namespace hexlm {
namespace {

/// Both models get the same codec, so that they see the same tokens.
class TaskSupplier final : public Supplier {
 public:
  TaskSupplier(const TextCodec& codec, const std::optional<ImageSettings>& images, const Task::Loader& load)
      : codec_(codec), images_(images), load_(load) {}

  std::string name() const override { return "the model"; }
  const Package* package() const override { return nullptr; }
  bool may_have_static_graphs() const override { return load_ != nullptr; }
  TextCodec codec(Reporter& /*reporter*/) const override { return codec_; }
  std::optional<ImageSettings> image_settings(Reporter& /*reporter*/) const override { return images_; }
  std::unique_ptr<Model> load(Component component, const LoadOptions& /*options*/, ThreadPool& /*pool*/,
                              Reporter& /*reporter*/) const override {
    return load_(component);
  }

 private:
  const TextCodec& codec_;
  const std::optional<ImageSettings>& images_;
  const Task::Loader& load_;
};

bool is_cut_off(const Answer& answer) { return answer.generation.finish_reason == FinishReason::Length; }

/// Other reasoning that leads to the same text and calls is no change. But of an answer that was cut off, the reasoning
/// may be all that there is to compare.
bool differ(const Answer& a, const Answer& b) {
  if (is_cut_off(a) || is_cut_off(b)) return a.generation.text != b.generation.text;
  const auto is_same_call = [](const ToolCall& x, const ToolCall& y) {
    const auto values_of = [](const ToolCall& call) { return Json::parse(call.arguments, nullptr, false); };
    return x.name == y.name && (x.arguments == y.arguments || values_of(x) == values_of(y));
  };
  return a.text != b.text || !std::ranges::equal(a.calls, b.calls, is_same_call);
}

std::string text_of(const Message& message) {
  const OrderedJson content = message_json(message, "a message").at("content");
  if (!content.is_array()) return message.content;
  return join(map_to_vector(content, [](const OrderedJson& part) { return part.value("text", "[image]"); }), " ");
}

}  // namespace

std::string TaskResult::summary() const {
  std::string text = fmt::format("{} of {} answers changed", changed(), rows.size());
  if (max_changed < 1) text += fmt::format(" (limit {:g}%)", 100 * max_changed);
  if (cut_off() > 0) text += fmt::format("; {} were too long to compare to their end", cut_off());
  return text;
}

Fault TaskResult::fault(int by_weights) const {
  const bool blames_weights = 2 * by_weights >= changed();
  return {.kind = FaultKind::Task,
          .evidence = fmt::format("{}. The first is record {} of {}. The weights alone change {}{}", summary(),
                                  std::ranges::find_if(rows, &Row::has_changed)->record, file, by_weights,
                                  blames_weights ? "" : ", and the NPU's static ranges the rest"),
          .remedy = fmt::format(
              "quantize again with other conversations of this task as --calibration, or raise --max-changed.{}",
              blames_weights ? " --recipe w8a16 loses less, and --method nearest more." : "")};
}

Json task_json(const TaskResult& result) {
  const auto row_json = [](const TaskResult::Row& row) {
    return Json{{"record", row.record}, {"prompt", row.prompt},       {"float", row.in_float},
                {"build", row.built},   {"changed", row.has_changed}, {"cut_off", row.is_cut_off}};
  };
  return {{"file", result.file},
          {"changed", result.changed()},
          {"cut_off", result.cut_off()},
          {"max_changed", result.max_changed},
          {"answers", map_to_vector(result.rows, row_json)}};
}

Task::Task(TaskOptions options, TextCodec codec, std::optional<ImageSettings> images, int context, Reporter& reporter)
    : options_(std::move(options)),
      codec_(std::move(codec)),
      images_(std::move(images)),
      context_(std::min(context, Conversation::kMostDefaultContext)) {
  if (!(options_.max_changed >= 0 && options_.max_changed <= 1) || options_.max_tokens < 1)
    throw Error("--max-changed must be a share from 0 to 1, and --check-tokens at least 1").with_kind(ErrorKind::Usage);
  if (!codec_.has_template()) throw Error("--check takes conversations, but the model has no chat template");

  int number = 0;
  for (const std::string& record : split_records(read_text(options_.file), options_.file)) {
    const std::string place = place_of(++number);
    const std::vector<Message> messages = parse_messages(record, place);
    const size_t before = questions_.size();
    for (auto last = messages.begin(); last != messages.end(); ++last) {
      const bool is_answered = last + 1 == messages.end() || last[1].role == "assistant";
      if (is_answered && last->role != "assistant" && last->role != "system")
        questions_.push_back({number, {messages.begin(), last + 1}, parse_tools(record, place)});
    }
    if (questions_.size() == before) throw Error("{} has no message to answer", place);
  }
  if (questions_.empty()) {
    throw Error("{} holds no conversations", options_.file.string())
        .with_hint(R"(write one on each line: {{"messages": [{{"role": "user", "content": "Hi"}}]}})");
  }
  for_each_question({}, "reading the task", reporter, [&](Conversation& chat, const auto& how, Reporter& notes) {
    if (const size_t rows = chat.prompt(how, notes).tokens.size(); rows >= static_cast<size_t>(context_))
      throw Error("it has {} tokens, which leave no room for an answer in a context of {}", rows, context_);
  });
}

Turn Task::turn_of(Message message, Engine& engine, Reporter& reporter) const {
  Pictures pictures;
  for (const std::string& source : take_image_sources(message)) {
    const Vision& vision = engine.vision(reporter);
    if (source.empty()) throw Error("a part of a message is an image, but names no file");
    Image image = source.starts_with("data:") ? decode_image(read_data_url(source))
                                              : read_image(image_path(source, options_.file));
    pictures.push_back(vision.prepare(std::move(image), options_.max_image_tokens, reporter));
  }
  return {normalized(std::move(message)), std::move(pictures)};
}

void Task::for_each_question(const Loader& load, const std::string& label, Reporter& reporter, const Asker& ask) const {
  Engine engine(std::make_unique<TaskSupplier>(codec_, images_, load), {}, /*threads=*/1, reporter);
  if (load) engine.model(reporter);  // so that its errors name no record
  Conversation conversation(engine, context_);
  FirstNotes notes = codec_.first_notes(reporter);
  AnswerOptions options;
  options.chat = {.thinking = options_.thinking, .now = kFixedDate};
  options.drops_turns = false;
  options.generate.max_tokens = options_.max_tokens;
  options.generate.sampling.temperature = 0;
  options.generate.keep_special = true;  // a fine-tune's answer may be nothing but special tokens
  Progress progress(reporter, label, std::ssize(questions_));
  for (const Question& question : questions_) {
    within(place_of(question.record), [&] {
      conversation.clear();
      for (const Message& message : question.messages) conversation.add(turn_of(message, engine, notes));
      options.demands.tools = question.tools;
      ask(conversation, options, notes);
    });
    progress.advance();
  }
}

std::vector<Answer> Task::answers_of(const Loader& load, const std::string& adapter, const std::string& label,
                                     Reporter& reporter) const {
  std::vector<Answer> answers;
  for_each_question(load, label, reporter, [&](Conversation& chat, AnswerOptions options, Reporter& notes) {
    options.adapter = adapter;
    answers.push_back(chat.reply(std::nullopt, options, {}, notes));
  });
  return answers;
}

void Task::ask_float_model(const Loader& load, Reporter& reporter) {
  float_answers_ = answers_of(load, "", "answering the task in float", reporter);
}

TaskResult Task::ask(const Loader& load, Reporter& reporter) const {
  const std::vector<Answer> answers = answers_of(load, options_.adapter, "answering the task", reporter);
  TaskResult result{options_.file.filename().string(), options_.max_changed};
  for (size_t i = 0; i < answers.size(); ++i) {
    const Answer& in_float = float_answers_.at(i);
    result.rows.push_back({questions_[i].record, text_of(questions_[i].messages.back()), in_float.generation.text,
                           answers[i].generation.text, differ(in_float, answers[i]), is_cut_off(in_float)});
  }
  return result;
}

}  // namespace hexlm
