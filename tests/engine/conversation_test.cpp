#include "engine/conversation.hpp"

#include <nlohmann/json.hpp>

#include "support/models.hpp"

namespace hexlm::test {
namespace {

class ConversationTest : public ::testing::TestWithParam<const char*> {
 protected:
  void expect_as_if_cold(const Generation& warm) const {
    const Generation cold = generate(*model->start(256), codec, warm.prompt, options);
    EXPECT_EQ(cold.reused, 0);
    EXPECT_EQ(warm.tokens, cold.tokens);
    EXPECT_EQ(warm.logprobs, cold.logprobs);
  }

  TextCodec codec = TextCodec::load(data_path("models") / GetParam());
  std::unique_ptr<Model> model = make_cpu_model(tiny_quantized(GetParam()), shared_pool(), {.chunk = 4});
  GenerateOptions options{.max_tokens = 6, .ignore_eos = true, .sampling = {.temperature = 0}};
  TestReporter reporter;
};

TEST_P(ConversationTest, ThreeTurnsGiveTheLogitsOfAColdRun) {
  Conversation chat(*model, codec, 256);
  chat.reply({"user", "a"}, options);
  for (const char* text : {"And the next?", "One more."}) {
    const Generation answer = chat.reply({"user", text}, options);
    EXPECT_GT(answer.reused, 0);
    expect_as_if_cold(answer);
  }
}

TEST_P(ConversationTest, SoDoesATurnAfterOneCancelledAtAnyPoint) {
  for (int checks = 0; checks < 12; ++checks) {
    Conversation chat(*model, codec, 256);
    chat.reply({"user", "a"}, options);
    reporter.checks_left = checks;
    EXPECT_EQ(chat.reply({"user", "Never mind this one."}, options, {}, reporter).finish_reason,
              FinishReason::Cancelled);
    expect_as_if_cold(chat.reply({"user", "Go on."}, options));
  }
}

TEST_P(ConversationTest, AFullContextDropsOldTurnsButNotTheSystemPrompt) {
  Conversation chat(*model, codec, 110, {{"system", "Be brief."}});
  for (const char* text : {"one", "two", "three", "four", "five", "six"})
    chat.reply({"user", text}, options, {}, reporter);
  EXPECT_THAT(reporter.notes, ::testing::Contains(HasSubstr("dropped the oldest")));
  EXPECT_EQ(chat.messages().front().content, "Be brief.");
  EXPECT_EQ(chat.messages()[1].role, "user");
  EXPECT_NE(chat.messages()[1].content, "one");

  const std::vector<Message> before = chat.messages();
  EXPECT_THAT(error_of([&] {
                chat.reply({"user", std::string(500, '~')}, options);
              }),
              HasSubstr("but the context holds 110"));
  EXPECT_EQ(chat.messages(), before);
}

TEST_P(ConversationTest, StreamsOnlyWholeCharacters) {
  options = {.max_tokens = 120, .ignore_eos = true, .sampling = {.temperature = 5, .top_k = 0, .seed = 3}};
  std::string streamed;
  const Generation answer = generate(*model->start(256), codec, Tokens{5}, options, [&](std::string_view piece) {
    EXPECT_NO_THROW(nlohmann::json(piece).dump()) << "nlohmann refuses what is not UTF-8";
    streamed += piece;
  });
  EXPECT_EQ(streamed, codec.tokenizer().decode(answer.tokens));
}

TEST(Lockstep, GivesEachSequenceItsOwnLogits) {
  const Graph graph = tiny_quantized("qwen3");
  const std::unique_ptr<Model> model = make_cpu_model(graph, shared_pool());
  const std::array alone = {model->start(5), model->start(5), model->start(5)};
  run_in_lockstep(graph, shared_pool(), {10, 20, 30}, 5, [&](const Matrix& logits, Tokens& tokens) {
    for (int voice = 0; voice < logits.rows; ++voice) {
      EXPECT_TRUE(std::ranges::equal(logits.row(voice), alone[voice]->forward({{&tokens[voice], 1}})));
      tokens[voice] += voice;
    }
  });
  EXPECT_EQ(alone[2]->length(), 5);
}

// The second one's turns cross LongRoPE's threshold.
INSTANTIATE_TEST_SUITE_P(Families, ConversationTest, ::testing::Values("llama", "phi3"));

}  // namespace
}  // namespace hexlm::test
