#pragma once

#include <span>

#include "base/token.hpp"

namespace hexlm {

/// What to subtract from the logits to get log probabilities. Throws if they are not finite.
float log_normalizer(std::span<const float> logits);

/// Throws if they are all the same, as those of no working model are.
void check_not_constant(std::span<const float> logits);

/// Each becomes cap * tanh(logit / cap), if the cap is positive.
void cap_logits(std::span<float> logits, float cap);

/// The first of the most likely tokens.
Token best_token(std::span<const float> logits);

/// The `count` most likely tokens, best first; among equals, the lowest id first. They go into `tokens`, whose memory
/// serves again.
void best_tokens(std::span<const float> logits, int count, Tokens& tokens);

/// KL(reference || other), in nats.
double divergence(std::span<const float> reference, std::span<const float> other);

}  // namespace hexlm
