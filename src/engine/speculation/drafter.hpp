#pragma once

#include "backend/backend.hpp"
#include "engine/prompt.hpp"
#include "engine/speculation/pace.hpp"

namespace hexlm {

/// Throws, naming a token, unless both number their tokens alike. Special tokens may differ.
void check_same_vocabulary(const Tokenizer& own, const Tokenizer& draft);

/// A small model's guesses at how one conversation's text goes on. The model must outlive it.
class Drafter {
 public:
  /// It guesses for that sequence, and only tokens that its model has.
  Drafter(const Model& model, const Sequence& large);

  /// Begins an answer.
  void start(const Prompt& prompt);

  /// Up to `most` tokens that may follow the prompt and all that was appended: as many as are worth their time.
  std::span<const Token> guess(int most, Reporter& reporter);

  /// Tells it what the large model took for a token and so many guesses, whoever made those.
  void record_pass(int guesses, double seconds);

  /// The token that really came next.
  void append(Token token);

  /// How often the small model has run in this answer, not counting the prompt.
  int steps() const { return steps_; }

 private:
  std::span<const float> step(Reporter& reporter);
  bool knows(Token token) const { return token < vocabulary_; }

  std::unique_ptr<Sequence> sequence_;
  int vocabulary_;  // that both models have
  Pace pace_;
  Tokens text_;  // without pictures, and without tokens that the small model lacks

  // The last guesses, also those that were not worth checking.
  Tokens guesses_;
  std::vector<double> confidences_;
  size_t confirmed_ = 0;
  double guessing_seconds_ = 0;

  int steps_ = 0;
};

}  // namespace hexlm
