#include "engine/generate.hpp"
#include "support/models.hpp"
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

}  // namespace
}  // namespace hexlm::test
