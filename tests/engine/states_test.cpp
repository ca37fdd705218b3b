// Inputs, outputs, states and marks, on every backend.
#include <random>

#include "backend/backend.hpp"
#include "backend/logits.hpp"
#include "base/sketch.hpp"
#include "compiler/phone_memory.hpp"
#include "engine/generate.hpp"
#include "graph/print.hpp"
#include "support/stateful.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

class StatesTest : public ::testing::TestWithParam<std::string_view> {
 protected:
  static constexpr int kContext = 1024;  // the CPU's rings have 256 rows

  std::unique_ptr<Model> open() const {
    const auto emulator = [&] {
      return make_emulator_model(graph, {.context = kContext, .chunk = 24, .shard_bytes = 1, .draft = 4},
                                 shared_pool());
    };
    if (GetParam() == "emulator") return emulator();
    auto cpu = make_cpu_model(graph, shared_pool(),
                              {.chunk = 24, .float_activations = true, .kv_bits = GetParam() == "cpu8" ? 8 : 16});
    return GetParam() == "hybrid" ? make_hybrid_model(emulator(), std::move(cpu)) : std::move(cpu);
  }

  /// As a share of the logits: what 8-bit keys and values cost, and how far a fresh run may be, which takes other
  /// graphs or the other backend.
  static constexpr double kEightBitNoise = 0.04;
  static double noise() { return GetParam() == "hybrid" ? kEightBitNoise : GetParam() == "emulator" ? 0.01 : 0; }

  static void expect_logprob(float found, std::span<const float> logits, Token token) {
    EXPECT_NEAR(found, logits[token] - log_normalizer(logits), 4 * noise());
  }

  std::vector<float> fresh_logits(const Tokens& tokens) const {
    const auto sequence = model->start(kContext);
    const std::span logits = sequence->forward({tokens});
    return {logits.begin(), logits.end()};
  }

  Graph graph = stateful_quantized();
  std::unique_ptr<Model> model = open();
  TextCodec codec = TextCodec::load(data_path("models") / "llama");
};

TEST_P(StatesTest, ChunksOfAnyLengthGiveBothPlainOutputs) {
  const Window window = stateful_window(300, 3);
  const std::array expected = {evaluate_plainly(graph, window, 0), evaluate_plainly(graph, window, 1)};
  const auto sequence = model->start(kContext);
  for (const int rows : {1, 2, 7, 24, 25, 1, 3, 210, 5, 1, 21}) {
    const int first = sequence->length();
    const int wanted = std::min(rows, 6);
    const NamedRows inputs = slice_rows(window.inputs, first, rows);
    sequence->forward({std::span(window.tokens).subspan(first, rows), wanted, &inputs});
    for (size_t i = 0; i < expected.size(); ++i) {
      const Matrix last = expected[i].block(first + rows - wanted, wanted, 0, expected[i].columns);
      EXPECT_LT(relative_distance(sequence->output(graph.outputs[i].name), last.values),
                GetParam() == "cpu" ? 1e-5 : kEightBitNoise)
          << graph.outputs[i].name << " behind " << first;
    }
  }
}

TEST_P(StatesTest, WhateverCameBeforeTheLogitsAreThoseOfAFreshRun) {
  std::mt19937 random(1);
  const auto sequence = model->start(kContext);
  TestReporter reporter;
  int returns_to_marks = 0;
  for (uint32_t turn = 0; turn < 60; ++turn) {
    if (sequence->length() < 250) sequence->forward({random_tokens(250, turn)});
    if (random() % 3 == 0)
      sequence->mark(random() % 2 == 0 ? Mark::Turn : Mark::Guess, sequence->length() + random() % 12);
    reporter.checks_left = random() % 4 == 0 ? random() % 12 : INT32_MAX;
    try {
      sequence->forward({random_tokens(turn % 5 == 4 ? 290 : 1 + random() % 30, turn)}, reporter);
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::Cancelled) << error.what();
    }
    const int wanted =
        std::clamp<int>(sequence->length() - (random() % 2 == 0 ? 0 : random() % (turn % 5 == 4 ? 290 : 40)), 0, 400);
    const int reached = sequence->rewind(wanted);
    ASSERT_LE(reached, wanted);
    returns_to_marks += reached > 0 && reached < wanted ? 1 : 0;
    const std::span found = sequence->forward({Tokens{7}});
    ASSERT_LE(relative_distance(found, fresh_logits(sequence->tokens())), noise()) << turn;
  }
  EXPECT_GT(returns_to_marks, 0);
}

TEST_P(StatesTest, GuessesThatTurnOutWrongLeaveNoTrace) {
  int guessed = 0;
  int guessed_right = 0;
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    const Tokens prompt(seed + 6, random_tokens(1, seed)[0]);
    const GenerateOptions options{.max_tokens = 80, .ignore_eos = true, .sampling = {.temperature = 0}};
    const Generation fast = generate(*model->start(kContext), codec, prompt, options);
    guessed += fast.guessed;
    guessed_right += fast.guessed_right;

    const auto plain = model->start(kContext);
    std::span logits = plain->forward({prompt});
    for (size_t i = 0; i < fast.tokens.size(); logits = plain->forward({{&fast.tokens[i++], 1}}))
      expect_logprob(fast.logprobs[i], logits, fast.tokens[i]);
  }
  EXPECT_GT(guessed_right, 0);
  EXPECT_GT(guessed, guessed_right);
}

// As with a template that drops an answer's reasoning, and the tokens that opened it.
TEST_P(StatesTest, ASecondTurnGoesOnFromBeforeALongAnswer) {
  Tokens prompt = random_tokens(60, 1);
  const auto sequence = model->start(kContext);
  GenerateOptions options{.max_tokens = 300, .ignore_eos = true, .sampling = {.temperature = 1, .seed = 1}};
  generate(*sequence, codec, prompt, options);

  prompt.resize(56);
  std::ranges::copy(random_tokens(30, 2), std::back_inserter(prompt));
  options.max_tokens = 1;
  const Generation second = generate(*sequence, codec, prompt, options);
  EXPECT_EQ(second.reused, 60 - 16);
  expect_logprob(second.logprobs[0], fresh_logits(prompt), second.tokens[0]);
}

TEST_P(StatesTest, AStartThatHasComeTwiceIsNotReadAgain) {
  const auto sequence = model->start(kContext);
  const GenerateOptions options{.max_tokens = 1, .sampling = {.temperature = 0}};
  for (const Token question : {1, 2, 3, 4}) {
    Tokens prompt = random_tokens(70, 1);
    prompt.push_back(question);
    std::ranges::copy(random_tokens(300, question), std::back_inserter(prompt));
    const Generation answer = generate(*sequence, codec, prompt, options);
    EXPECT_EQ(answer.reused, question <= 2 ? 0 : 70);
    expect_logprob(answer.logprobs[0], fresh_logits(prompt), answer.tokens[0]);
  }
}

TEST_P(StatesTest, TruncatingRunsAgainWhatNoMarkHasKept) {
  const Tokens tokens = random_tokens(400, 1);
  const auto sequence = model->start(kContext);
  sequence->forward({tokens});
  sequence->truncate(30);
  const std::span found = sequence->forward({{&tokens[30], 1}});
  EXPECT_LE(relative_distance(found, fresh_logits({&tokens[0], &tokens[31]})), noise());
}

INSTANTIATE_TEST_SUITE_P(Backends, StatesTest, ::testing::Values("cpu", "cpu8", "emulator", "hybrid"));

TEST(Inputs, AreRefusedByName) {
  const auto model = make_cpu_model(stateful_model(), shared_pool());
  const auto refusal = [&](const NamedRows& inputs) {
    return error_of([&] { model->start(8)->forward({Tokens{1}, 1, &inputs}); });
  };
  EXPECT_THAT(refusal({{"sound", Matrix(1, 64)}}), HasSubstr("no input \"sound\""));
  EXPECT_THAT(refusal({{kExtraInput, Matrix(2, 64)}}), HasSubstr("\"extra\" is [2, 64], but must be [1, 64]"));
  EXPECT_THAT(error_of([&] { model->start(8)->output("sound"); }), HasSubstr("no output \"sound\""));
}

TEST(States, ThatTwoLayersReadAreKeptOnce) {
  const Graph graph = stateful_model();
  EXPECT_EQ(std::ranges::count(graph.states, State::Kind::KeysAndValues, &State::kind), 2);
  EXPECT_THAT(format_graph(graph), AllOf(HasSubstr("input extra : 64, optional"),
                                         HasSubstr("(keys_and_values, 5 rows)  # model.layers.1.attn"),
                                         HasSubstr("reads state"), HasSubstr("output side = %")));
}

TEST(Windows, AreAllThatTheNpuKeepsAndReads) {
  const Graph graph = tiny_quantized("qwen2");  // whose second layer has a window of 28
  const Plan plan = make_plan(graph, {.context = 256, .chunk = 16});
  const Lowered lowered = lower(graph, plan);
  const auto rows_of = [&](StateId state) { return lowered.program.buffers[lowered.program.states[state][0]].rows; };
  EXPECT_EQ(rows_of(0), 256);
  EXPECT_EQ(rows_of(1), 27 + State::kSpareRows);
  EXPECT_EQ(phone_memory(graph, plan).back().kv_bytes, (rows_of(0) + rows_of(1)) * graph.states[0].width);
  const StaticGraph& decode = find_graph(lowered.graphs, "decode256_0");
  for (const StaticNode& node : decode.nodes) {
    if (node.op != HtpOp::MaskedSoftmax) continue;
    EXPECT_EQ(decode.tensors[node.output].columns, rows_of(node.layer) + 1);
  }
}

TEST(Marks, AreGivenUpBeforeTheyTakeMoreMemoryThanTheWindowSaves) {
  const Graph graph = tiny_quantized("phi3");
  for (const auto& [context, reached] : {std::pair(256, 100), {128, 0}}) {
    const auto model = make_emulator_model(graph, {.context = context, .chunk = 8}, shared_pool());
    const auto sequence = model->start(context);
    sequence->mark(Mark::Turn, context == 256 ? 100 : 70);
    sequence->forward({random_tokens(128, 1)});
    EXPECT_EQ(sequence->rewind(102), reached);
  }
}

}  // namespace
}  // namespace hexlm::test
