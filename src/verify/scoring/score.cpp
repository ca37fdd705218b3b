#include "verify/scoring/score.hpp"

#include <cmath>
#include <numeric>

#include "backend/logits.hpp"
#include "base/error.hpp"

namespace hexlm {
namespace {

// Logits for more rows at once would take hundreds of megabytes with a large vocabulary.
constexpr int kRowsAtOnce = 256;

struct Totals {
  int tokens = 0;
  double loss = 0;
  double reference_loss = 0;
  double kl = 0;
  double agreed = 0;

  void add(Token next, std::span<const float> logits, std::span<const float> expected) {
    if (next >= std::ssize(logits))
      throw Error("token {} is outside the model's vocabulary of {}", next, logits.size());
    ++tokens;
    loss += log_normalizer(logits) - logits[next];
    reference_loss += log_normalizer(expected) - expected[next];
    kl += divergence(expected, logits);
    agreed += best_token(logits) == best_token(expected) ? 1 : 0;
  }
};

void run_exercise(const Exercise& exercise, Sequence& tested, Sequence* reference, size_t vocabulary, Totals& totals,
                  Progress& progress) {
  tested.truncate(0);
  if (reference != nullptr) reference->truncate(0);
  for (auto next = exercise.scored.begin(); next != exercise.scored.end();) {
    const int first = *next;
    const int end = std::min(exercise.scored.back(), first + kRowsAtOnce - 1);
    const Batch batch{std::span(exercise.tokens).first(end).subspan(tested.length()), end - first + 1};
    const std::span logits = tested.forward(batch);
    const std::span expected = reference == nullptr ? logits : reference->forward(batch);
    for (; next != exercise.scored.end() && *next <= end; ++next) {
      const size_t offset = (*next - first) * vocabulary;
      totals.add(exercise.tokens[*next], logits.subspan(offset, vocabulary), expected.subspan(offset, vocabulary));
    }
    progress.advance(0);
  }
}

}  // namespace

std::vector<Exercise> text_exercises(const TextCodec& codec, std::string_view text, int rows, int most) {
  const Tokens tokens = codec.encode_plain(text);
  if (std::ssize(tokens) < rows) throw Error("the text has {} tokens, but one window takes {}", tokens.size(), rows);
  const bool adds_bos = !codec.encode_plain("").empty() && tokens.front() == codec.bos();
  std::vector<Exercise> exercises;
  for (auto first = tokens.begin(); tokens.end() - first >= rows && (most == 0 || std::ssize(exercises) < most);
       first += rows) {
    Exercise& exercise = exercises.emplace_back(Exercise{{first, first + rows}});
    if (adds_bos) exercise.tokens.front() = tokens.front();
    for (int row = rows / 2 + 1; row < rows; ++row) exercise.scored.push_back(row);
  }
  return exercises;
}

std::vector<Exercise> chat_exercises(const TextCodec& codec, std::span<const Message> messages,
                                     const std::string& tools_json, Reporter& reporter) {
  std::vector<Exercise> exercises;
  for (size_t turn = 1; turn < messages.size(); ++turn) {
    if (messages[turn].role != "assistant") continue;
    const Tokens prompt = codec.encode_chat(messages.first(turn), {.tools_json = tools_json});
    const Tokens whole = codec.encode_chat(messages.first(turn + 1),
                                           {.add_generation_prompt = false, .tools_json = tools_json}, reporter);
    const auto first = std::ranges::mismatch(prompt, whole).in2;
    const auto stop = std::find_first_of(first, whole.end(), codec.stop_tokens().begin(), codec.stop_tokens().end());
    Exercise exercise{{whole.begin(), stop == whole.end() ? stop : stop + 1}};
    for (int row = std::max<int>(1, first - whole.begin()); row < std::ssize(exercise.tokens); ++row)
      exercise.scored.push_back(row);
    if (!exercise.scored.empty()) exercises.push_back(std::move(exercise));
  }
  return exercises;
}

double mean_cosine(const Matrix& found, const Matrix& expected) {
  if (found.rows != expected.rows || found.columns != expected.columns) {
    throw Error("there are {} embeddings of {} channels, but the reference has {} of {}", found.rows, found.columns,
                expected.rows, expected.columns);
  }
  double sum = 0;
  for (int row = 0; row < found.rows; ++row) sum += cosine_of(found.row(row), expected.row(row));
  return sum / found.rows;
}

Score score(const Model& model, const Model* reference, const std::vector<Exercise>& exercises, Reporter& reporter,
            AdapterId adapter) {
  model.graph().require_logits();
  if (reference != nullptr) reference->graph().require_logits();
  const int vocabulary = model.graph().output_width();
  if (reference != nullptr && reference->graph().output_width() != vocabulary) {
    throw Error("the model has a vocabulary of {}, but the reference one of {}", vocabulary,
                reference->graph().output_width());
  }
  int longest = 1;
  for (const Exercise& exercise : exercises) longest = std::max(longest, static_cast<int>(exercise.tokens.size()));
  const std::unique_ptr<Sequence> tested = model.start(longest);
  tested->use_adapter(adapter);
  const std::unique_ptr<Sequence> other =
      reference == nullptr || reference == &model ? nullptr : reference->start(longest);

  Totals totals;
  Progress progress(reporter, "scoring", std::ssize(exercises));
  for (const Exercise& exercise : exercises) {
    run_exercise(exercise, *tested, other.get(), vocabulary, totals, progress);
    progress.advance();
  }
  if (totals.tokens == 0) throw Error("there are no tokens to score");
  const Score alone{totals.tokens, std::exp(totals.loss / totals.tokens)};
  if (reference == nullptr) return alone;
  return {alone.tokens, alone.perplexity, std::exp(totals.reference_loss / totals.tokens), totals.kl / totals.tokens,
          totals.agreed / totals.tokens};
}

}  // namespace hexlm
