#include "engine/generate.hpp"

#include <array>

#include "backend/logits.hpp"
#include "base/error.hpp"
#include "base/functional.hpp"
#include "engine/speculation/lookup.hpp"

namespace hexlm {
namespace {

/// Takes the sequence back to where it agrees with the prompt. The last token is always run, for its logits.
int keep_common_prefix(Sequence& sequence, const Prompt& prompt) {
  const auto same_in = [](const auto& own, const auto& held) {
    return static_cast<int>(std::ranges::mismatch(own, held).in2 - held.begin());
  };
  const int rows = static_cast<int>(prompt.tokens.size());
  const int common =
      std::min({same_in(prompt.tokens, sequence.tokens()), same_in(prompt.sources(), sequence.sources()), rows - 1});
  // What has to be read a second time, such as a system prompt, is likely to come a third.
  if (sequence.rewind(common) < common / 2) sequence.mark(Mark::Prefix, common);
  sequence.unmark(Mark::Guess);
  sequence.mark(Mark::Turn, rows - kAnswerOpening);
  return sequence.length();
}

int count_encoded(const Prompt& prompt) {
  return static_cast<int>(std::ranges::count_if(
      prompt.tiles, [](const Prompt::Tile& tile) { return tile.index == 0 && tile.picture->has_run_tower(); }));
}

std::vector<ScoredToken> likeliest(std::span<const float> logits, float shift, int count) {
  Tokens best;
  if (count > 0) best_tokens(logits, count, best);
  return map_to_vector(best, [&](Token token) { return ScoredToken{token, logits[token] - shift}; });
}

/// Whether tokens may be chosen or shown that the model itself finds unlikely.
bool needs_full_head(const GenerateOptions& options, const Sampler& sampler) {
  constexpr int kLargestTopK = 64;  // a shortlist is twice as long
  return options.full_head || options.filter != nullptr || options.top_logprobs > 0 || sampler.candidates() == 0 ||
         sampler.candidates() > kLargestTopK;
}

/// Runs a text one token further at a time. With speculation, guessed tokens ride along. The logits behind a guess are
/// used only if the caller then picks that very token, so nothing that it sees depends on the guesses. Where a state
/// cannot be cut behind the right ones, they are run again with the next token.
class Stepper {
 public:
  Stepper(Sequence& sequence, const Prompt& prompt, int most_tokens, const GenerateOptions& options, bool full_head)
      : sequence_(sequence),
        prompt_(prompt),
        text_(prompt.tokens),
        positions_(prompt.positions(sequence.graph())),
        shift_(std::ranges::max(positions_.back()) + 1 - static_cast<int>(text_.size())),
        end_(static_cast<int>(text_.size()) + most_tokens),
        speculates_(options.speculate),
        drafter_(options.speculate ? options.drafter : nullptr),
        full_head_(full_head) {
    text_.reserve(end_);
    if (drafter_ != nullptr) drafter_->start(prompt);
  }

  const Tokens& text() const { return text_; }
  int guessed() const { return guessed_; }
  int guessed_right() const { return guessed_right_; }
  int draft_steps() const { return drafter_ != nullptr ? drafter_->steps() : 0; }

  /// The logits for the token behind the text.
  std::span<const float> logits(Reporter& reporter) {
    if (sequence_.length() < prompt_.end_of_tiles()) run_with_pictures(reporter);
    if (waiting_.empty()) run(reporter);
    return waiting_.first(row_size_);
  }

  void append(Token token) {
    const bool was_guessed = waiting_.size() > row_size_ && sequence_.tokens()[text_.size()] == token;
    waiting_ = was_guessed ? waiting_.subspan(row_size_) : std::span<const float>();
    guessed_right_ += was_guessed ? 1 : 0;
    if (!was_guessed) sequence_.rewind(static_cast<int>(text_.size()));
    text_.push_back(token);
    if (drafter_ != nullptr) drafter_->append(token);
  }

 private:
  void run_with_pictures(Reporter& reporter) {
    const int first = sequence_.length();
    const NamedRows inputs = prompt_.inputs(sequence_.graph(), first, reporter);
    const std::vector<uint64_t> sources = prompt_.sources();
    waiting_ = sequence_.forward({.tokens = std::span(text_).subspan(first),
                                  .inputs = &inputs,
                                  .positions = std::span(positions_).subspan(first),
                                  .sources = std::span(sources).subspan(first),
                                  .full_head = full_head_},
                                 reporter);
    row_size_ = waiting_.size();
  }

  std::span<const Token> guess(int most, Reporter& reporter) {
    constexpr size_t kTrustedGuesses = 3;  // so long a repetition is as good as a draft model, and costs nothing
    const std::span repeated = guess_continuation(text_);
    if (drafter_ != nullptr && repeated.size() < kTrustedGuesses) {
      if (const std::span drafted = drafter_->guess(most, reporter); !drafted.empty()) return drafted;
    }
    return repeated.first(std::min<size_t>(repeated.size(), most));
  }

  void run(Reporter& reporter) {
    const int known = static_cast<int>(text_.size());
    const bool is_step = sequence_.length() == known - 1;
    const int most = std::min({kMostGuesses, end_ - known - 1, sequence_.steady_rows() - 1});
    const std::span guesses = speculates_ && is_step ? guess(most, reporter) : std::span<const Token>();
    const int count = static_cast<int>(guesses.size());
    sequence_.unmark(Mark::Guess);
    if (count > 0) sequence_.mark(Mark::Guess, sequence_.length());
    for (const Token token : guesses) text_.push_back(token);
    const Stopwatch watch;
    waiting_ = sequence_.forward({.tokens = std::span(text_).subspan(sequence_.length()),
                                  .output_rows = 1 + count,
                                  .position_shift = shift_,
                                  .full_head = full_head_},
                                 reporter);
    if (drafter_ != nullptr && is_step) drafter_->record_pass(count, watch.seconds());
    row_size_ = waiting_.size() / (1 + count);
    text_.resize(known);
    guessed_ += count;
  }

  Sequence& sequence_;
  const Prompt& prompt_;
  Tokens text_;                      // never outgrows its capacity, so guesses may point into it
  std::vector<Position> positions_;  // of the prompt
  int shift_;                        // of the positions behind its pictures
  int end_;
  bool speculates_;
  Drafter* drafter_;
  bool full_head_;
  std::span<const float> waiting_;  // rows of logits
  size_t row_size_ = 0;
  int guessed_ = 0;
  int guessed_right_ = 0;
};

/// In a string nearly every token is allowed, so the likeliest few usually hold all that the sampler can pick.
std::span<const float> filtered(std::span<const float> logits, TokenFilter& filter, const Sampler& sampler) {
  constexpr int kMostWorthwhile = 1000;
  const int needed = sampler.candidates();
  if (needed == 0 || needed > kMostWorthwhile) return filter.mask(logits);
  Tokens shortlist;
  best_tokens(logits, 2 * needed + 16, shortlist);
  return filter.mask(logits, shortlist, needed);
}

}  // namespace

std::string_view name_of(FinishReason reason) {
  return std::array{"stop", "length", "cancelled"}.at(static_cast<size_t>(reason));
}

void check_prompt(const Prompt& prompt, int context) {
  if (prompt.tokens.empty()) throw Error("the prompt is empty");
  if (std::ssize(prompt.tokens) > context) {
    throw Error("the prompt has {} tokens, but the context holds {}", prompt.tokens.size(), context)
        .with_hint("{}, or use a larger --context; an NPU build gets its own from `compile`.",
                   prompt.tiles.empty() ? "shorten it" : "give each image fewer with --max-image-tokens");
  }
}

Generation generate(Sequence& sequence, const TextCodec& codec, const Prompt& prompt, const GenerateOptions& options,
                    const TextSink& sink, Reporter& reporter) {
  sequence.graph().require_logits();
  check_prompt(prompt, sequence.context());
  Sampler sampler(options.sampling);
  TextStream stream(codec.tokenizer(), options.text_start, options.keep_special);
  Generation result{.prompt = prompt.tokens, .reused = keep_common_prefix(sequence, prompt)};
  const int encoded_before = count_encoded(prompt);
  const auto emit = [&](const std::string& piece) {
    result.text += piece;
    if (sink && !piece.empty()) sink(piece);
  };

  const int room = sequence.context() - static_cast<int>(prompt.tokens.size()) + 1;  // the last token is never run
  const int limit = std::min(room, options.max_tokens.value_or(room));
  result.tokens.reserve(limit);
  result.logprobs.reserve(limit);
  Stepper stepper(sequence, prompt, limit, options, needs_full_head(options, sampler));
  const Burst clocks = sequence.burst();
  const Stopwatch watch;
  try {
    while (std::ssize(result.tokens) < limit) {
      reporter.check_cancelled();
      const std::span logits = stepper.logits(reporter);
      if (result.tokens.empty()) result.prefill_seconds = watch.seconds();
      const float shift = log_normalizer(logits);
      check_not_constant(logits);
      const Token token =
          sampler.pick(options.filter != nullptr ? filtered(logits, *options.filter, sampler) : logits, stepper.text());
      result.tokens.push_back(token);
      result.logprobs.push_back(logits[token] - shift);
      if (options.on_token)
        options.on_token({token, result.logprobs.back()}, likeliest(logits, shift, options.top_logprobs));
      if (options.filter != nullptr) options.filter->accept(token);
      const bool is_eos = !options.ignore_eos && std::ranges::count(codec.stop_tokens(), token) > 0;
      if (!is_eos) emit(stream.push(token));
      if (is_eos || (options.has_stopped && options.has_stopped()) ||
          (options.filter != nullptr && options.filter->is_finished())) {
        result.finish_reason = FinishReason::Stop;
        break;
      }
      stepper.append(token);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) throw;
    result.finish_reason = FinishReason::Cancelled;
  }
  result.decode_seconds = watch.seconds() - result.prefill_seconds;
  result.images_encoded = count_encoded(prompt) - encoded_before;
  result.guessed = stepper.guessed();
  result.guessed_right = stepper.guessed_right();
  result.draft_steps = stepper.draft_steps();
  emit(stream.finish());
  if (result.finish_reason == FinishReason::Length && options.max_tokens.value_or(room + 1) > room) {
    reporter.note(fmt::format("the answer ends here because the context of {} tokens is full", sequence.context()));
  }
  return result;
}

}  // namespace hexlm
