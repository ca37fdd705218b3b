#include "engine/speculation/drafter.hpp"

#include <cmath>

#include "backend/logits.hpp"
#include "base/error.hpp"
#include "engine/speculation/lookup.hpp"

namespace hexlm {

void check_same_vocabulary(const Tokenizer& own, const Tokenizer& draft) {
  for (Token token = 0; token < std::min(own.size(), draft.size()); ++token) {
    if (own.bytes_of(token) == draft.bytes_of(token) || own.is_special(token) || draft.is_special(token)) continue;
    throw Error("the draft model has another vocabulary: its token {} is {:?}, but the model's is {:?}", token,
                draft.decode({&token, 1}), own.decode({&token, 1}))
        .with_hint("take a small model of the same series, such as SmolLM2-135M-Instruct for SmolLM2-1.7B-Instruct.");
  }
}

Drafter::Drafter(const Model& model, const Sequence& large)
    : sequence_(model.start(std::min(large.context(), model.max_context()))),
      vocabulary_(std::min(model.graph().output_width(), large.graph().output_width())) {
  within("the draft model", [&] { model.graph().require_logits(); });
}

void Drafter::start(const Prompt& prompt) {
  const std::vector<uint64_t> sources = prompt.sources();
  text_.clear();
  for (size_t row = 0; row < prompt.tokens.size(); ++row) {
    if (sources[row] == 0 && knows(prompt.tokens[row])) text_.push_back(prompt.tokens[row]);
  }
  guesses_.clear();
  steps_ = 0;
  sequence_->rewind(static_cast<int>(std::ranges::mismatch(text_, sequence_->tokens()).in1 - text_.begin()));
  sequence_->mark(Mark::Turn, static_cast<int>(text_.size()) - kAnswerOpening);
}

std::span<const Token> Drafter::guess(int most, Reporter& reporter) {
  const int known = static_cast<int>(text_.size());
  most = known == 0 ? 0 : std::min(most, sequence_->context() - known + 1);
  guesses_.clear();
  confidences_.clear();
  confirmed_ = 0;
  size_t worth_checking = 0;
  for (double chance = 1; std::ssize(guesses_) < most && pace_.is_worth_guessing(chance); ++worth_checking) {
    const std::span logits = step(reporter).first(vocabulary_);
    guesses_.push_back(best_token(logits));
    const float shift = within("the draft model", [&] { return log_normalizer(logits); });
    confidences_.push_back(std::exp(logits[guesses_.back()] - shift));
    chance *= pace_.chance(confidences_.back());
    if (!pace_.is_worth_checking(chance)) break;
  }
  return std::span(guesses_).first(worth_checking);
}

/// The logits behind the text and the guesses so far.
std::span<const float> Drafter::step(Reporter& reporter) {
  std::span<const Token> tokens = std::span(guesses_).last(guesses_.empty() ? 0 : 1);
  if (tokens.empty()) {
    const auto common = static_cast<int>(std::ranges::mismatch(text_, sequence_->tokens()).in1 - text_.begin());
    tokens = std::span(text_).subspan(sequence_->rewind(std::min(common, static_cast<int>(text_.size()) - 1)));
    sequence_->mark(Mark::Guess, static_cast<int>(text_.size()));
  }
  WithoutProgress quiet(reporter);
  const Stopwatch watch;
  const std::span logits = sequence_->forward({.tokens = tokens}, quiet);
  if (tokens.size() > 1 + kMostGuesses) return logits;  // catching up says nothing of what a guess costs
  pace_.record_step(watch.seconds());
  guessing_seconds_ += watch.seconds();
  ++steps_;
  return logits;
}

void Drafter::record_pass(int guesses, double seconds) {
  pace_.record_pass(guesses, seconds, std::exchange(guessing_seconds_, 0));
}

void Drafter::append(Token token) {
  if (knows(token)) text_.push_back(token);
  if (confirmed_ >= guesses_.size()) return;
  const bool was_right = guesses_[confirmed_] == token;
  pace_.record_guess(confidences_[confirmed_], was_right);
  confirmed_ = was_right ? confirmed_ + 1 : guesses_.size();
}

}  // namespace hexlm
