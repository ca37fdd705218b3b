#include "engine/generate.hpp"

#include <array>

#include "backend/logits.hpp"
#include "base/error.hpp"

namespace hexlm {
namespace {

/// Cuts the sequence back to where it agrees with the prompt. The last token is always run, for its logits.
int keep_common_prefix(Sequence& sequence, const Tokens& prompt) {
  const auto differs = std::ranges::mismatch(std::span(prompt).first(prompt.size() - 1), sequence.tokens());
  sequence.truncate(static_cast<int>(differs.in2 - sequence.tokens().begin()));
  return sequence.length();
}

}  // namespace

std::string_view name_of(FinishReason reason) {
  return std::array{"stop", "length", "cancelled"}.at(static_cast<size_t>(reason));
}

void check_prompt(const Tokens& prompt, int context) {
  if (prompt.empty()) throw Error("the prompt is empty");
  if (std::ssize(prompt) > context) {
    throw Error("the prompt has {} tokens, but the context holds {}", prompt.size(), context)
        .with_hint("shorten it, or use a larger --context; an NPU build gets its own from `compile`.");
  }
}

Generation generate(Sequence& sequence, const TextCodec& codec, const Tokens& prompt, const GenerateOptions& options,
                    const TextSink& sink, Reporter& reporter) {
  check_prompt(prompt, sequence.context());
  Sampler sampler(options.sampling);
  TextStream stream(codec.tokenizer(), options.stop_strings, options.text_start);
  Generation result{.prompt = prompt, .reused = keep_common_prefix(sequence, prompt)};
  const auto emit = [&](const std::string& piece) {
    result.text += piece;
    if (sink && !piece.empty()) sink(piece);
  };

  const int room = sequence.context() - static_cast<int>(prompt.size()) + 1;  // the last token is never run
  const int limit = std::min(room, options.max_tokens.value_or(room));
  const Stopwatch watch;
  try {
    for (std::span input = std::span(prompt).subspan(result.reused); std::ssize(result.tokens) < limit;) {
      const std::span logits = sequence.forward({.tokens = input}, reporter);
      if (result.tokens.empty()) result.prefill_seconds = watch.seconds();
      const float shift = log_normalizer(logits);
      const Token token = sampler.pick(logits, sequence.tokens());
      result.tokens.push_back(token);
      result.logprobs.push_back(logits[token] - shift);
      const bool is_eos = !options.ignore_eos && std::ranges::count(codec.stop_tokens(), token) > 0;
      if (!is_eos) emit(stream.push(token));
      if (is_eos || stream.stopped()) {
        result.finish_reason = FinishReason::Stop;
        break;
      }
      input = std::span(result.tokens).last(1);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) throw;
    result.finish_reason = FinishReason::Cancelled;
  }
  result.decode_seconds = watch.seconds() - result.prefill_seconds;
  emit(stream.finish());
  if (result.finish_reason == FinishReason::Length && options.max_tokens.value_or(room + 1) > room) {
    reporter.note(fmt::format("the answer ends here because the context of {} tokens is full", sequence.context()));
  }
  return result;
}

}  // namespace hexlm
