#include <map>

#include "backend/logits.hpp"
#include "engine/generate.hpp"
#include "engine/speculation/lookup.hpp"
#include "support/models.hpp"
#include "support/stateful.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

Tokens guesses_for(const Tokens& text) {
  const std::span guesses = guess_continuation(text);
  return {guesses.begin(), guesses.end()};
}

TEST(Guess, FollowsTheLongestMatchAndGrowsWithIt) {
  EXPECT_THAT(guesses_for({7}), ElementsAre());
  EXPECT_THAT(guesses_for({1, 2, 3, 9, 1, 2}), ElementsAre());
  EXPECT_THAT(guesses_for({1, 2, 3, 4, 5, 9, 1, 2, 3}), ElementsAre(4));
  EXPECT_THAT(guesses_for({0, 1, 2, 3, 4, 5, 9, 1, 2, 3, 8, 0, 1, 2, 3}), ElementsAre(4, 5));
  EXPECT_EQ(guesses_for(Tokens(40, 6)), Tokens(kMostGuesses, 6));
}

/// Random models soon go in circles, so some guesses are right. The answers fill the context.
void expect_the_same_with_speculation(const Model& model, const std::string& name, int context) {
  const TextCodec codec = TextCodec::load(data_path("models") / name);
  int guessed = 0;
  int guessed_right = 0;
  for (uint32_t seed = 1; seed <= 6; ++seed) {
    GenerateOptions options{.ignore_eos = true, .speculate = false};
    options.sampling = {
        .temperature = seed % 2 == 0 ? 0 : 0.1F, .repetition_penalty = seed % 3 == 0 ? 1.02F : 1, .seed = seed};
    const Tokens prompt(seed + 2, random_tokens(1, seed)[0]);
    const Generation plain = generate(*model.start(context), codec, prompt, options);
    options.speculate = true;
    const Generation fast = generate(*model.start(context), codec, prompt, options);
    EXPECT_EQ(plain.guessed, 0);
    EXPECT_EQ(fast.tokens, plain.tokens) << name << seed;
    EXPECT_EQ(fast.logprobs, plain.logprobs) << name << seed;
    guessed += fast.guessed;
    guessed_right += fast.guessed_right;
  }
  EXPECT_GT(guessed_right, 0) << name;
  EXPECT_GT(guessed, guessed_right) << name;
}

// phi3's answers cross LongRoPE's threshold.
TEST(Speculation, ChangesNoTokenAndNoLogprobOnTheCpu) {
  for (const char* name : {"llama", "phi3", "phimoe"})
    expect_the_same_with_speculation(*make_cpu_model(tiny_quantized(name), shared_pool()), name, 120);
}

TEST(Speculation, NorOnTheEmulator) {
  const Graph graph = tiny_quantized("llama");
  expect_the_same_with_speculation(*make_emulator_model(graph, {96, 16}, shared_pool()), "llama", 96);
}

// The draft models have a smaller context. One has a LongRoPE of its own, and lacks some tokens.
TEST(DraftModel, ChangesNoTokenAndNoLogprobOverSeveralAnswers) {
  const TextCodec codec = TextCodec::load(data_path("models") / "llama3");
  const auto model = make_cpu_model(tiny_quantized("llama3"), shared_pool());
  for (const Graph& small : {tiny_quantized("llama3", Recipe::named("w8a16")), tiny_quantized("phi3")}) {
    const auto draft = make_emulator_model(small, {48, 16}, shared_pool());
    const auto sequence = model->start(100);
    Drafter drafter(*draft, *sequence);
    Tokens text = random_tokens(5, 1);
    for (uint32_t seed = 1; seed <= 4; ++seed) {
      GenerateOptions options{.max_tokens = 20, .ignore_eos = true, .speculate = false, .drafter = &drafter};
      options.sampling = {.temperature = seed % 2 == 0 ? 0.5F : 0, .seed = seed};
      const Generation plain = generate(*model->start(100), codec, text, options);
      options.speculate = true;
      const Generation fast = generate(*sequence, codec, text, options);
      EXPECT_EQ(plain.draft_steps, 0);
      EXPECT_EQ(fast.tokens, plain.tokens);
      EXPECT_EQ(fast.logprobs, plain.logprobs);
      EXPECT_TRUE(seed > 1 || fast.draft_steps > 0);  // how it goes on depends on the clock
      text.insert(text.end(), fast.tokens.begin(), fast.tokens.end());
    }
  }
}

// The model has rings and a convolution, which have to forget wrong guesses. Slow passes make every guess worth it.
TEST(DraftModel, GuessesWhatItWouldWriteAfreshWhateverItGuessedBefore) {
  const TextCodec codec = TextCodec::load(data_path("models") / "llama");
  const auto model = make_cpu_model(stateful_quantized(), shared_pool());
  Drafter drafter(*model, *model->start(400));
  Tokens text = random_tokens(250, 1);
  drafter.start(text);
  for (int round = 0; round < 24; ++round) {
    for (int pass = 0; pass < 400; ++pass) drafter.record_pass(pass % 8, 1e6);
    const std::span own = drafter.guess(kMostGuesses, Reporter::silent());
    const Tokens guesses(own.begin(), own.end());
    ASSERT_FALSE(guesses.empty());
    const GenerateOptions greedy = {
        .max_tokens = guesses.size(), .ignore_eos = true, .sampling = {.temperature = 0}, .speculate = false};
    EXPECT_EQ(guesses, generate(*model->start(400), codec, text, greedy).tokens) << round;

    Tokens next(guesses.begin(), guesses.begin() + round % (guesses.size() + 1));
    next.push_back(round);
    for (const Token token : next) drafter.append(text.emplace_back(token));
    if (round % 5 == 4) {
      text.resize(text.size() - 9);
      drafter.start(text);
    }
  }
}

TEST(DraftModel, GuessesNoTokenThatTheLargeModelLacks) {
  const auto large = make_cpu_model(tiny_model("llama"), shared_pool());
  const int vocabulary = large->graph().output_width();
  Graph wide = tiny_model("llama3");
  Weight& head = wide.weights[wide.head_weight()];
  Matrix rows = head.to_matrix();
  for (int token = vocabulary; token < rows.rows; ++token)
    std::ranges::copy(random_floats(rows.columns, token, 100), rows.row(token).begin());
  head = float_weight(head.name, rows);
  const auto draft = make_cpu_model(wide, shared_pool());
  const Tokens text = random_tokens(5, 1);
  ASSERT_GE(best_token(draft->start(8)->forward({text})), vocabulary);

  Drafter drafter(*draft, *large->start(8));
  drafter.start(text);
  const std::span guesses = drafter.guess(1, Reporter::silent());
  ASSERT_EQ(guesses.size(), 1);
  EXPECT_LT(guesses[0], vocabulary);
}

// Pearson's test of the second and third tokens together, against probabilities that are worked out here. A draft
// model's first guess is always checked, so each answer has a new one.
TEST(DraftModel, LeavesTheDistributionOfSamplesAsItIs) {
  constexpr int kChoices = 3;
  constexpr int kAnswers = 1500;
  constexpr double kRarelyExceeded = 26.1;  // once in a thousand times, with 8 degrees of freedom
  const TextCodec codec = TextCodec::load(data_path("models") / "llama");
  const auto model = make_cpu_model(tiny_quantized("llama"), shared_pool());
  const auto draft = make_cpu_model(tiny_quantized("llama", Recipe::named("w8a16")), shared_pool());
  const auto sequence = model->start(8);

  using Ranks = std::array<int, 2>;
  std::map<Tokens, Ranks> ranks_of;
  std::map<Ranks, double> expected;
  const std::function<void(const Tokens&, Ranks, double)> enumerate = [&](const Tokens& text, Ranks ranks, double p) {
    if (text.size() == 4) {
      ranks_of[{text.begin() + 1, text.end()}] = ranks;
      expected[ranks] += kAnswers * p;
      return;
    }
    sequence->truncate(0);
    const std::span own = sequence->forward({text});
    const std::vector<float> logits(own.begin(), own.end());
    Tokens best;
    best_tokens(logits, kChoices, best);
    double total = 0;
    for (const Token token : best) total += std::exp(logits[token]);
    for (int rank = 0; rank < kChoices; ++rank) {
      Tokens longer = text;
      longer.push_back(best[rank]);
      enumerate(longer, {ranks[1], rank}, p * std::exp(logits[best[rank]]) / total);
    }
  };
  enumerate({7}, {}, 1);

  std::map<Ranks, int> found;
  int guessed = 0;
  int guessed_right = 0;
  for (uint32_t seed = 0; seed < kAnswers; ++seed) {
    Drafter drafter(*draft, *sequence);
    const SamplingOptions sampling = {.temperature = 1, .top_k = kChoices, .top_p = 1, .seed = seed};
    const Generation answer = generate(
        *sequence, codec, Tokens{7}, {.max_tokens = 3, .ignore_eos = true, .sampling = sampling, .drafter = &drafter});
    ++found[ranks_of.at(answer.tokens)];
    guessed += answer.guessed;
    guessed_right += answer.guessed_right;
  }
  double chi_squared = 0;
  for (const auto& [ranks, count] : expected) chi_squared += std::pow(found[ranks] - count, 2) / count;
  EXPECT_LT(chi_squared, kRarelyExceeded);
  EXPECT_GT(guessed_right, kAnswers / 10);
  EXPECT_GT(guessed - guessed_right, kAnswers / 10);
}

}  // namespace
}  // namespace hexlm::test
