#include "cpu/shortlist.hpp"

#include "backend/logits.hpp"
#include "cpu/executor.hpp"
#include "harness.hpp"

namespace hexlm::test {
namespace {

constexpr int kLargeVocabulary = 41'003;
constexpr int kHeadInputs = 70;

/// The table is the head too. Logits spread about as widely as a trained model's.
Graph large_head(int vocabulary = kLargeVocabulary) {
  Graph graph;
  graph.max_context = 16;
  Matrix gain(1, kHeadInputs);
  std::ranges::fill(gain.values, 4.0F);
  graph.weights = {random_weight(vocabulary, kHeadInputs, Kept::Int8, 1), float_weight("gain", gain),
                   random_weight(kHeadInputs, kHeadInputs, Kept::Int8, 2)};
  const auto add = [&](Op op, std::vector<ValueId> inputs, int layer) {
    return graph.add({fmt::format("node{}", graph.size()), std::move(op), std::move(inputs), layer});
  };
  ValueId x = add(Embed{0}, {}, -1);
  x = add(Attention{.heads = 1, .kv_heads = 1, .head_dim = kHeadInputs, .scale = 1}, {x, x, x}, 0);
  x = add(Linear{2}, {add(SelectRows{}, {x}, 1)}, 1);
  graph.outputs = {{kLogits, add(Linear{0}, {add(RmsNorm{1, 1e-5F}, {x}, 1)}, 1)}};
  return graph;
}

class Shortlist : public ::testing::Test {
 protected:
  std::vector<float> logits(const CpuOptions& options, bool full_head = false) {
    const auto model = make_cpu_model(graph, pool, options);
    const auto sequence = model->start(16);
    const std::span all = sequence->forward({.tokens = tokens, .output_rows = 5, .full_head = full_head});
    return {all.begin(), all.end()};
  }

  ThreadPool pool{2};
  Graph graph = large_head();
  Tokens tokens = {3, 41'002, 17, 9'000, 256};
};

TEST_F(Shortlist, TheCoarseHeadIsWithinHalfAStepOfEachWeight) {
  const Weight coarse = cpu::make_coarse_head(graph, pool).value();
  check_weight_data(coarse);
  const Matrix found = coarse.to_matrix();
  const Matrix expected = graph.weights[0].to_matrix();
  int misses = 0;
  for (int row = 0; row < expected.rows; ++row) {
    float peak = 0;
    for (const float value : expected.row(row)) peak = std::max(peak, std::abs(value));
    for (int column = 0; column < kHeadInputs; ++column)
      misses += std::abs(found.row(row)[column] - expected.row(row)[column]) > peak / 13 ? 1 : 0;
  }
  EXPECT_EQ(misses, 0);
  EXPECT_FALSE(cpu::make_coarse_head(large_head(1000), pool).has_value());
}

TEST_F(Shortlist, LikelyTokensKeepTheirLogitsAndTheDistributionHardlyMoves) {
  const std::vector<float> exact = logits({});
  const std::vector<float> found = logits({.shortlists = true});
  EXPECT_NE(found, exact);
  for (size_t row = 0; row < tokens.size(); ++row) {
    const std::span own = std::span(found).subspan(row * kLargeVocabulary, kLargeVocabulary);
    const std::span expected = std::span(exact).subspan(row * kLargeVocabulary, kLargeVocabulary);
    Tokens best;
    best_tokens(expected, 40, best);
    for (const Token token : best) EXPECT_EQ(own[token], expected[token]);
    EXPECT_LT(divergence(expected, own), 0.001);
  }
}

TEST_F(Shortlist, DoesNotDependOnChunksAndGivesWayToTheFullHead) {
  EXPECT_TRUE(same_bits(logits({.chunk = 1, .shortlists = true}), logits({.shortlists = true})));
  EXPECT_TRUE(same_bits(logits({.shortlists = true}, /*full_head=*/true), logits({})));
}

}  // namespace
}  // namespace hexlm::test
