#pragma once

#include <optional>
#include <random>
#include <span>
#include <vector>

#include "base/token.hpp"

namespace hexlm {

/// Applied in the order of transformers: penalty, temperature, top-k, top-p, min-p.
struct SamplingOptions {
  float temperature = 0.7;       // 0 is greedy
  int top_k = 40;                // 0 keeps all
  float top_p = 0.95;            // 1 keeps all
  float min_p = 0;               // as a share of the best token's probability
  float repetition_penalty = 1;  // for each token that the sequence holds
  std::optional<uint64_t> seed;  // the same seed gives the same tokens on every platform
};

/// Throws if an option is out of its range.
void check_sampling(const SamplingOptions& options);

class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options);

  Token pick(std::span<const float> logits, std::span<const Token> history);

  /// It picks among so many of the highest logits; 0 if any token may matter.
  int candidates() const {
    return options_.repetition_penalty != 1 ? 0 : options_.temperature == 0 ? 1 : options_.top_k;
  }

 private:
  std::span<const float> penalize(std::span<const float> logits, std::span<const Token> history);

  SamplingOptions options_;
  std::mt19937_64 generator_;
  std::vector<float> penalized_;
  Tokens candidates_;
  std::vector<double> running_weight_;
};

}  // namespace hexlm
