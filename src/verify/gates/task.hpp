#pragma once

#include <functional>

#include "base/fault.hpp"
#include "engine/conversation.hpp"

// The user's own task: whether a build answers its conversations as the float model does.
namespace hexlm {

struct TaskOptions {
  fs::path file;  // conversations, as JSONL or a JSON list; empty for no task
  int max_tokens = 256;
  double max_changed = 1;  // the share of the answers that may change
  std::optional<bool> thinking;
  int max_image_tokens = 0;
  std::string adapter;  // of the build; the float model has it merged
};

struct TaskResult {
  struct Row {
    int record = 0;      // in the file, from 1
    std::string prompt;  // the last message before the answer
    std::string in_float;
    std::string built;
    bool has_changed = false;
    bool is_cut_off = false;  // the float model's answer, so that only its start was compared
  };

  std::string file;
  double max_changed = 1;
  std::vector<Row> rows;

  int changed() const { return static_cast<int>(std::ranges::count_if(rows, &Row::has_changed)); }
  int cut_off() const { return static_cast<int>(std::ranges::count_if(rows, &Row::is_cut_off)); }
  bool passes() const { return changed() / static_cast<double>(rows.size()) <= max_changed; }

  /// "4 of 24 answers changed (limit 10%)"
  std::string summary() const;

  /// `by_weights` is how many change on the CPU, where the weights are the same and no range is static.
  Fault fault(int by_weights) const;
};

Json task_json(const TaskResult& result);

/// Answers are greedy, and come about as in `hexlm run --chat`: with the file's tools, roles and images.
class Task {
 public:
  using Loader = std::function<std::unique_ptr<Model>(Component)>;

  /// A question is all that comes before a turn of the assistant, or a whole conversation that ends without one.
  /// Throws, naming the record, at one that cannot be asked within the context. No weights are needed for that.
  Task(TaskOptions options, TextCodec codec, std::optional<ImageSettings> images, int context, Reporter& reporter);

  void ask_float_model(const Loader& load, Reporter& reporter);

  /// Against the float model's answers.
  TaskResult ask(const Loader& load, Reporter& reporter) const;

 private:
  struct Question {
    int record = 0;
    std::vector<Message> messages;
    std::string tools;
  };
  using Asker = std::function<void(Conversation& conversation, const AnswerOptions& options, Reporter& notes)>;

  std::string place_of(int record) const { return fmt::format("{}: record {}", options_.file.string(), record); }
  Turn turn_of(Message message, Engine& engine, Reporter& reporter) const;
  void for_each_question(const Loader& load, const std::string& label, Reporter& reporter, const Asker& ask) const;
  std::vector<Answer> answers_of(const Loader& load, const std::string& adapter, const std::string& label,
                                 Reporter& reporter) const;

  TaskOptions options_;
  TextCodec codec_;
  std::optional<ImageSettings> images_;
  int context_;
  std::vector<Question> questions_;
  std::vector<Answer> float_answers_;
};

}  // namespace hexlm
