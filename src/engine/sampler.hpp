#pragma once

#include <map>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "base/token.hpp"

namespace hexlm {

/// Applied in the order of transformers: bias and penalties, temperature, top-k, top-p, min-p.
struct SamplingOptions {
  float temperature = 0.7;       // 0 is greedy
  int top_k = 40;                // 0 keeps all
  float top_p = 0.95;            // 1 keeps all
  float min_p = 0;               // as a share of the best token's probability
  float repetition_penalty = 1;  // for each token that the sequence holds
  std::optional<uint64_t> seed;  // the same seed gives the same tokens on every platform
  // As OpenAI has them: taken off the logit of a token that the answer holds, for each time or once.
  float frequency_penalty = 0;
  float presence_penalty = 0;
  std::map<Token, float> logit_bias;

  bool changes_logits() const {
    return repetition_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0 || !logit_bias.empty();
  }
};

/// Throws if an option is out of its range.
void check_sampling(const SamplingOptions& options);

class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options);

  /// Each call is for the next token of one answer.
  Token pick(std::span<const float> logits, std::span<const Token> history);

  /// It picks among so many of the highest logits; 0 if any token may matter.
  int candidates() const { return options_.changes_logits() ? 0 : options_.temperature == 0 ? 1 : options_.top_k; }

 private:
  std::span<const float> penalize(std::span<const float> logits, std::span<const Token> history);
  Token draw(std::span<const float> scores);

  SamplingOptions options_;
  std::mt19937_64 generator_;
  std::vector<float> penalized_;
  std::map<Token, int> picked_;  // only for the penalties that count them
  Tokens candidates_;
  std::vector<double> running_weight_;
};

}  // namespace hexlm
