#include "backend/logits.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace hexlm {
namespace {

// A million tokens this far below the best one do not add up to a float's last bit.
constexpr float kNegligibleLogit = -31;

/// Several maxima side by side, since each comparison would wait for the one before.
float highest(std::span<const float> logits) {
  std::array<float, 8> tops;
  tops.fill(logits.front());
  for (; logits.size() >= tops.size(); logits = logits.subspan(tops.size())) {
    for (size_t i = 0; i < tops.size(); ++i) tops[i] = std::max(tops[i], logits[i]);
  }
  for (const float logit : logits) tops[0] = std::max(tops[0], logit);
  return std::ranges::max(tops);
}

}  // namespace

float log_normalizer(std::span<const float> logits) {
  const float top = highest(logits);
  double sum = 0;
  for (const float logit : logits) {
    if (!(logit - top < kNegligibleLogit)) sum += std::exp(logit - top);
  }
  if (!std::isfinite(sum)) {
    throw Error("the model's logits are not finite").with_hint("the weights are damaged, or an activation overflowed.");
  }
  return top + static_cast<float>(std::log(sum));
}

void check_not_constant(std::span<const float> logits) {
  if (std::ranges::adjacent_find(logits, std::not_equal_to<>()) != logits.end()) return;
  throw Error("all of the model's logits are {}", logits.front())
      .with_hint("the weights are damaged, or the NPU wrote nothing: `hexlm verify` checks a package.");
}

// Lambert's continued fraction, which vectorizes: a library's tanh would take a tenth of a small model's time.
void cap_logits(std::span<float> logits, float cap) {
  constexpr int kTerms = 14;
  constexpr float kSaturated = 9;  // beyond it, tanh rounds to 1
  if (!(cap > 0)) return;
  for (float& logit : logits) {
    const float x = std::min(std::max(logit / cap, -kSaturated), kSaturated);
    float above = 2 * kTerms + 1;
    float below = 1;
    for (int term = kTerms - 1; term >= 0; --term)
      above = static_cast<float>(2 * term + 1) * above + x * x * std::exchange(below, above);
    logit = cap * x * below / above;
  }
}

Token best_token(std::span<const float> logits) {
  const auto best = std::ranges::find(logits, highest(logits));
  return best == logits.end() ? 0 : static_cast<Token>(best - logits.begin());
}

void best_tokens(std::span<const float> logits, int count, Tokens& tokens) {
  tokens.resize(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto better = [&](Token a, Token b) { return logits[a] > logits[b] || (logits[a] == logits[b] && a < b); };
  if (count >= std::ssize(tokens)) return std::sort(tokens.begin(), tokens.end(), better);
  std::partial_sort(tokens.begin(), tokens.begin() + count, tokens.end(), better);
  tokens.resize(count);
}

double divergence(std::span<const float> reference, std::span<const float> other) {
  const float reference_shift = log_normalizer(reference);
  const float other_shift = log_normalizer(other);
  double sum = 0;
  for (size_t token = 0; token < reference.size(); ++token) {
    const float logprob = reference[token] - reference_shift;
    if (logprob > kNegligibleLogit) sum += std::exp(logprob) * (logprob - (other[token] - other_shift));
  }
  return std::max(sum, 0.0);
}

}  // namespace hexlm
