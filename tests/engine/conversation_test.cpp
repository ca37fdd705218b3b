#include "engine/conversation.hpp"

#include <nlohmann/json.hpp>

#include "support/models.hpp"

namespace hexlm::test {
namespace {

struct TinySupplier final : Supplier {
  explicit TinySupplier(std::string named) : family(std::move(named)) {}
  std::string name() const override { return family; }
  const Package* package() const override { return nullptr; }
  TextCodec codec(Reporter&) const override { return TextCodec::load(data_path("models") / family); }
  std::optional<ImageSettings> image_settings(Reporter&) const override { return std::nullopt; }
  std::unique_ptr<Model> load(Component, const LoadOptions&, ThreadPool& pool, Reporter&) const override {
    return make_cpu_model(tiny_quantized(family), pool, {.chunk = 4});
  }

  std::string family;
};

class ConversationTest : public ::testing::TestWithParam<const char*> {
 protected:
  void expect_as_if_cold(const Generation& warm) const {
    const Generation cold = generate(*model->start(256), codec, warm.prompt, options);
    EXPECT_EQ(cold.reused, 0);
    EXPECT_EQ(warm.tokens, cold.tokens);
    EXPECT_EQ(warm.logprobs, cold.logprobs);
  }

  Generation say(Conversation& chat, const std::string& text, Reporter& listener = Reporter::silent()) const {
    return chat.reply(Turn{{"user", text}}, {options}, {}, listener).generation;
  }

  Engine engine{std::make_unique<TinySupplier>(GetParam()), {}, 2, Reporter::silent()};
  const TextCodec& codec = engine.codec();
  const Model* model = &engine.model(Reporter::silent());
  GenerateOptions options{.max_tokens = 6, .ignore_eos = true, .sampling = {.temperature = 0}};
  TestReporter reporter;
};

TEST_P(ConversationTest, ThreeTurnsGiveTheLogitsOfAColdRun) {
  Conversation chat(engine, 256);
  say(chat, "a");
  for (const char* text : {"And the next?", "One more."}) {
    const Generation answer = say(chat, text);
    EXPECT_GT(answer.reused, 0);
    expect_as_if_cold(answer);
  }
}

TEST_P(ConversationTest, SoDoesATurnAfterOneCancelledAtAnyPoint) {
  for (int checks = 0; checks < 12; ++checks) {
    Conversation chat(engine, 256);
    say(chat, "a");
    reporter.checks_left = checks;
    EXPECT_EQ(say(chat, "Never mind this one.", reporter).finish_reason, FinishReason::Cancelled);
    expect_as_if_cold(say(chat, "Go on."));
  }
}

TEST_P(ConversationTest, AFullContextDropsOldTurnsButNotTheSystemPrompt) {
  Conversation chat(engine, 110);
  chat.add({{"system", "Be brief."}});
  for (const char* text : {"one", "two", "three", "four", "five", "six"}) say(chat, text, reporter);
  EXPECT_THAT(reporter.notes, ::testing::Contains(HasSubstr("dropped the oldest")));
  EXPECT_EQ(chat.turns().front().message.content, "Be brief.");
  EXPECT_EQ(chat.turns()[1].message.role, "user");
  EXPECT_NE(chat.turns()[1].message.content, "one");

  const std::vector<Turn> before = chat.turns();
  EXPECT_THAT(error_of([&] { say(chat, std::string(500, '~')); }), HasSubstr("but the context holds 110"));
  EXPECT_TRUE(std::ranges::equal(chat.turns(), before, {}, &Turn::message, &Turn::message));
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
    for (int sequence = 0; sequence < logits.rows; ++sequence) {
      EXPECT_TRUE(std::ranges::equal(logits.row(sequence), alone[sequence]->forward({{&tokens[sequence], 1}})));
      tokens[sequence] += sequence;
    }
  });
  EXPECT_EQ(alone[2]->length(), 5);
}

// The second one's turns cross LongRoPE's threshold.
INSTANTIATE_TEST_SUITE_P(Families, ConversationTest, ::testing::Values("llama", "phi3"));

}  // namespace
}  // namespace hexlm::test
