#pragma once

#include <functional>
#include <span>
#include <string>

#include "backend/backend.hpp"
#include "base/token.hpp"
#include "engine/prompt.hpp"
#include "engine/sampler.hpp"
#include "engine/speculation/drafter.hpp"
#include "grammar/token_filter.hpp"
#include "text/answer/stream.hpp"
#include "text/codec.hpp"

namespace hexlm {

struct ScoredToken {
  Token token = 0;
  float logprob = 0;
};

struct GenerateOptions {
  std::optional<int> max_tokens;  // by default, until the model stops or the context is full
  bool ignore_eos = false;
  SamplingOptions sampling;
  bool speculate = true;       // checks guessed tokens beside each real one, which changes only the speed
  Drafter* drafter = nullptr;  // optional; it guesses where the text does not repeat itself
  TextStart text_start = TextStart::Fresh;
  bool keep_special = false;
  TokenFilter* filter = nullptr;  // optional; the text ends when it is finished
  int top_logprobs = 0;
  bool full_head = false;             // even where the choice of tokens does not need it
  std::function<bool()> has_stopped;  // optional; asked after each token's text has gone out
  /// Optional. It gets each token before its text goes out, and the `top_logprobs` likeliest ones there.
  std::function<void(ScoredToken chosen, const std::vector<ScoredToken>& likeliest)> on_token;
};

enum class FinishReason { Stop, Length, Cancelled };

std::string_view name_of(FinishReason reason);

struct Generation {
  Tokens prompt;
  Tokens tokens;                // with the stop token, if one ended it
  std::vector<float> logprobs;  // of each token, before any sampling setting
  std::string text;
  FinishReason finish_reason = FinishReason::Length;
  int reused = 0;  // the prompt's tokens that were in the KV cache
  int guessed = 0;
  int guessed_right = 0;
  int draft_steps = 0;
  int images_encoded = 0;
  double prefill_seconds = 0;  // with the images
  double decode_seconds = 0;
};

/// Gets each piece of text as it becomes certain. Every piece is valid UTF-8.
using TextSink = std::function<void(std::string_view)>;

/// Throws, with both numbers, if the prompt is longer than the context; or if it is empty.
void check_prompt(const Prompt& prompt, int context);

/// Continues the prompt, reusing as much of it as the sequence already holds. Cancelling ends it with what it has.
Generation generate(Sequence& sequence, const TextCodec& codec, const Prompt& prompt, const GenerateOptions& options,
                    const TextSink& sink = {}, Reporter& reporter = Reporter::silent());

}  // namespace hexlm
