#include "engine/sampler.hpp"
#include "backend/logits.hpp"

#include <cmath>

#include "support/support.hpp"

namespace hexlm::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

constexpr int kDraws = 8000;

/// How often each token is drawn, when their probabilities are 0.1, 0.5, 0.15 and 0.25.
std::vector<double> drawn_shares(SamplingOptions options, const Tokens& history = {}) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.5F), std::log(0.15F), std::log(0.25F)};
  options.seed = 1;
  Sampler sampler(options);
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < kDraws; ++draw) shares[sampler.pick(logits, history)] += 1.0 / kDraws;
  return shares;
}

auto shares_near(const std::vector<double>& expected) { return Pointwise(DoubleNear(0.02), expected); }

TEST(Sampler, DrawsFromTheDistributionThatEachOptionLeaves) {
  EXPECT_THAT(drawn_shares({.temperature = 1, .top_k = 0, .top_p = 1}), shares_near({0.1, 0.5, 0.15, 0.25}));
  EXPECT_THAT(drawn_shares({.temperature = 0.5, .top_p = 1}), shares_near({0.029, 0.725, 0.065, 0.181}));
  EXPECT_THAT(drawn_shares({.temperature = 1, .top_k = 2, .top_p = 1}), shares_near({0, 0.667, 0, 0.333}));
  EXPECT_THAT(drawn_shares({.temperature = 1, .top_p = 0.8}), shares_near({0, 0.556, 0.167, 0.278}));
  EXPECT_THAT(drawn_shares({.temperature = 1, .top_p = 1, .min_p = 0.4}), shares_near({0, 0.667, 0, 0.333}));
  EXPECT_THAT(drawn_shares({.temperature = 0}), shares_near({0, 1, 0, 0}));
}

TEST(Sampler, PenalizesASeenTokenOnce) {
  EXPECT_THAT(drawn_shares({.temperature = 1, .top_p = 1, .repetition_penalty = 2}, {1, 1, 1}),
              shares_near({0.133, 0.333, 0.2, 0.333}));
}

TEST(Sampler, RefusesOptionsOutOfRange) {
  EXPECT_THAT(error_of([] { check_sampling({.top_p = 0}); }), HasSubstr("top-p is 0"));
  EXPECT_THAT(error_of([] { check_sampling({.temperature = NAN}); }), HasSubstr("the temperature"));
}

TEST(Logits, AreCappedAsByTheLibrarysTanh) {
  std::vector<float> logits = {0, 1e-20F, 1e30F, -INFINITY};
  for (int step = -4000; step <= 4000; ++step) logits.push_back(static_cast<float>(step) / 10);
  std::vector<float> capped = logits;
  cap_logits(capped, 30);
  for (size_t i = 0; i < logits.size(); ++i)
    EXPECT_NEAR(capped[i], 30 * std::tanh(logits[i] / 30.0), 2e-5) << logits[i];
}

}  // namespace
}  // namespace hexlm::test
