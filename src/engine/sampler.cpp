#include "engine/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "backend/logits.hpp"
#include "base/error.hpp"

namespace hexlm {

void check_sampling(const SamplingOptions& options) {
  const auto require = [](bool holds, std::string_view name, float value, std::string_view range) {
    if (holds && std::isfinite(value)) return;
    throw Error("{} is {}, but must be {}", name, value, range).with_kind(ErrorKind::Usage);
  };
  require(options.temperature >= 0, "the temperature", options.temperature, "0 or more");
  require(options.top_k >= 0, "top-k", static_cast<float>(options.top_k), "0 or more");
  require(options.top_p > 0 && options.top_p <= 1, "top-p", options.top_p, "above 0 and at most 1");
  require(options.min_p >= 0 && options.min_p <= 1, "min-p", options.min_p, "from 0 to 1");
  require(options.repetition_penalty > 0, "the repetition penalty", options.repetition_penalty, "above 0");
  require(std::abs(options.frequency_penalty) <= 2, "the frequency penalty", options.frequency_penalty, "from -2 to 2");
  require(std::abs(options.presence_penalty) <= 2, "the presence penalty", options.presence_penalty, "from -2 to 2");
  for (const auto& entry : options.logit_bias)
    require(std::abs(entry.second) <= 100, "a logit's bias", entry.second, "from -100 to 100");
}

Sampler::Sampler(const SamplingOptions& options)
    : options_(options), generator_(options.seed ? *options.seed : std::random_device()()) {
  check_sampling(options);
}

std::span<const float> Sampler::penalize(std::span<const float> logits, std::span<const Token> history) {
  const float penalty = options_.repetition_penalty;
  if (!options_.changes_logits()) return logits;
  penalized_.assign(logits.begin(), logits.end());
  for (const Token token : history) {
    if (token < std::ssize(logits))
      penalized_[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
  }
  for (const auto& [token, count] : picked_)
    penalized_[token] -= options_.presence_penalty + static_cast<float>(count) * options_.frequency_penalty;
  for (const auto& [token, bias] : options_.logit_bias) {
    if (token >= 0 && token < std::ssize(logits)) penalized_[token] += bias;
  }
  return penalized_;
}

Token Sampler::pick(std::span<const float> logits, std::span<const Token> history) {
  const std::span scores = penalize(logits, history);
  const Token token = options_.temperature == 0 ? best_token(scores) : draw(scores);
  if (options_.frequency_penalty != 0 || options_.presence_penalty != 0) ++picked_[token];
  return token;
}

Token Sampler::draw(std::span<const float> scores) {
  best_tokens(scores, options_.top_k == 0 ? static_cast<int>(scores.size()) : options_.top_k, candidates_);
  running_weight_.clear();
  double total = 0;
  size_t above_min_p = 0;
  for (const Token token : candidates_) {
    const double weight = std::exp((double{scores[token]} - scores[candidates_[0]]) / options_.temperature);
    above_min_p += weight >= options_.min_p ? 1 : 0;
    running_weight_.push_back(total += weight);
  }
  const auto first_to_reach = [&](double weight) -> size_t {
    return std::ranges::lower_bound(running_weight_, weight) - running_weight_.begin();
  };
  const size_t last = std::min(first_to_reach(options_.top_p * total), std::max<size_t>(above_min_p, 1) - 1);
  // The standard library's distributions differ among platforms.
  const double uniform = static_cast<double>(generator_() >> 11) * 0x1p-53;
  return candidates_[std::min(last, first_to_reach(uniform * running_weight_[last]))];
}

}  // namespace hexlm
