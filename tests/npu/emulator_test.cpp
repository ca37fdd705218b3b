#include "backend/backend.hpp"
#include "backend/logits.hpp"
#include "npu/soc.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

// The static encodings' own noise is a tenth of this. A mask or a position that is off by one gives a hundred times it.
constexpr double kEncodingNoise = 0.01;

struct BothBackends {
  explicit BothBackends(const std::string& name, const LayoutOptions& options = {.context = 48, .chunk = 8})
      : graph(tiny_quantized(name)),
        cpu(make_cpu_model(graph, shared_pool(), {.float_activations = true})),
        emulator(make_emulator_model(graph, options, shared_pool())) {}

  Graph graph;
  std::unique_ptr<Model> cpu;
  std::unique_ptr<Model> emulator;
};

class EmulatorTest : public ::testing::TestWithParam<const char*> {};

TEST_P(EmulatorTest, FollowsTheCpuAcrossChunksAndToTheEndOfTheContext) {
  const BothBackends both(GetParam());
  const Tokens tokens = random_tokens(48, 1);
  const auto expected = both.cpu->start(48);
  const auto found = both.emulator->start(48);
  for (const int rows : {7, 8, 9, 1, 1, 17, 4, 1}) {
    const Batch batch{std::span(tokens).subspan(found->length(), rows)};
    EXPECT_LT(divergence(expected->forward(batch), found->forward(batch)), kEncodingNoise) << found->length();
  }
  EXPECT_THAT(error_of([&] { found->forward({std::span(tokens).first(1)}); }),
              HasSubstr("49 tokens do not fit a context of 48"));
}

INSTANTIATE_TEST_SUITE_P(Families, EmulatorTest,
                         ::testing::Values("llama", "llama3", "qwen2", "qwen3", "smollm3", "phi3"));

const LayoutOptions kLadder = {.context = 64, .chunk = 12, .shorter_contexts = {{24, 40}}, .draft = 4};

/// A prompt of each length, a few tokens, guesses that are taken back, and a second turn.
void expect_turns_agree(const Model& cpu, const Model& model) {
  const Tokens tokens = random_tokens(64, 1);
  const Tokens guesses = random_tokens(2, 3);
  for (int prompt = 1; prompt <= 64; ++prompt) {
    const auto expected = cpu.start(64);
    const auto found = model.start(std::min(64, prompt + 20));
    for (const int wanted : {prompt, 1, 3, 1, 14, 1}) {
      const int next = found->length();
      if (wanted == 14 && next + 2 <= found->context()) {
        found->forward({guesses});
        found->truncate(next);
      }
      const int rows = std::min(wanted, found->context() - next);
      if (rows == 0) break;
      const Batch batch{std::span(tokens).subspan(next, rows), std::min(rows, 6)};
      const std::span a = expected->forward(batch);
      const std::span b = found->forward(batch);
      const size_t width = a.size() / batch.output_rows;
      for (size_t first = 0; first < a.size(); first += width) {
        EXPECT_LT(divergence(a.subspan(first, width), b.subspan(first, width)), kEncodingNoise)
            << prompt << " " << next;
      }
    }
  }
}

TEST(Emulator, AgreesAroundEveryChunkAndContextBoundary) {
  for (const AttentionForm form : {AttentionForm::Heads, AttentionForm::Groups, AttentionForm::Whole}) {
    LayoutOptions options = kLadder;
    options.attention = form;
    const BothBackends both("llama", options);
    expect_turns_agree(*both.cpu, *both.emulator);
  }
}

TEST(Hybrid, HandsOverInBothDirections) {
  BothBackends both("llama", kLadder);
  expect_turns_agree(*both.cpu,
                     *make_hybrid_model(std::move(both.emulator),
                                        make_cpu_model(both.graph, shared_pool(), {.float_activations = true})));
}

TEST(Program, TakesTheSmallestGraphThatFits) {
  const Program program = lowered_with(tiny_quantized("llama"), kLadder).program;
  const auto chosen = [&](int past, int waiting, int length = 64) {
    const Schedule& schedule = program.schedule_for(past, waiting, length);
    return std::pair(schedule.rows, schedule.length());
  };
  EXPECT_EQ(chosen(23, 1), std::pair(1, 24));
  EXPECT_EQ(chosen(24, 1), std::pair(1, 40));
  EXPECT_EQ(chosen(20, 4), std::pair(4, 24));
  EXPECT_EQ(chosen(12, 5), std::pair(12, 24));
  EXPECT_EQ(chosen(13, 5), std::pair(12, 40));
  EXPECT_EQ(chosen(13, 5, program.length_for(20)), std::pair(4, 24));
  EXPECT_EQ(chosen(61, 3), std::pair(1, 64));
}

TEST(Program, PrefersAShortContextToFewRows) {
  const Program program{.context = 32768, .schedules = {{16, 32752}, {128, 128}}};
  EXPECT_EQ(program.schedule_for(0, 12, 32768).length(), 256);
}

TEST(Emulator, RoutesAChunkAsItDoesSingleRows) {
  constexpr int kStart = 40;  // past LongRoPE's threshold
  constexpr int kRows = 96;   // more for each expert than its graph has
  const BothBackends both("phimoe", {.context = 192, .chunk = kRows});
  const Tokens tokens = random_tokens(kStart + kRows, 1);
  const std::array sequences = {both.cpu->start(192), both.emulator->start(192), both.emulator->start(192)};
  for (const auto& sequence : sequences) sequence->forward({std::span(tokens).first(kStart)});
  const std::span on_cpu = sequences[0]->forward({std::span(tokens).last(kRows), kRows});
  const std::span together = sequences[1]->forward({std::span(tokens).last(kRows), kRows});
  const size_t width = both.graph.output_width();
  std::vector<double> from_cpu;
  for (int row = 0; row < kRows; ++row) {
    const std::span found = together.subspan(row * width, width);
    EXPECT_LT(divergence(sequences[2]->forward({{&tokens[kStart + row], 1}}), found), 1e-4) << row;
    from_cpu.push_back(divergence(on_cpu.subspan(row * width, width), found));
  }
  std::ranges::sort(from_cpu);
  EXPECT_LT(from_cpu[kRows / 2], kEncodingNoise);  // the median, since rounding tips some ties between experts
}

TEST(Emulator, ShardsChangeNothing) {
  const BothBackends whole("llama");
  const BothBackends sharded("llama", {.context = 48, .chunk = 8, .shard_bytes = 1});
  const Tokens tokens = random_tokens(11, 2);
  const auto first = whole.emulator->start(48);
  const auto second = sharded.emulator->start(48);
  EXPECT_TRUE(std::ranges::equal(first->forward({tokens, 11}), second->forward({tokens, 11})));
}

TEST(Emulator, HandsItsCacheToTheCpuAndBack) {
  const BothBackends both("llama");
  const Tokens tokens = random_tokens(20, 1);
  for (const auto& [from, to] :
       {std::pair(both.emulator.get(), both.cpu.get()), std::pair(both.cpu.get(), both.emulator.get())}) {
    const auto giver = from->start(48);
    const auto taker = to->start(48);
    giver->forward({std::span(tokens).first(19)});
    taker->forward({random_tokens(19, 2)});
    for (StateId id = 0; id < 2; ++id) taker->write_state(id, 0, giver->read_state(id, 0, 19));
    const Batch last{std::span(tokens).last(1)};
    EXPECT_LT(divergence(giver->forward(last), taker->forward(last)), kEncodingNoise);
  }
}

TEST(Encoding, HoldsZeroExactlyAndSaturates) {
  const Encoding encoding = Encoding::covering({-1, 3}, 8);
  std::vector<float> values = {0, 1, -50, 50};
  std::vector<std::byte> stored(4);
  encoding.encode(values, stored.data());
  encoding.decode(stored.data(), values);
  EXPECT_EQ(values[0], 0);
  EXPECT_NEAR(values[1], 1, encoding.scale / 2);
  EXPECT_NEAR(values[2], -1, encoding.scale / 2);
  EXPECT_NEAR(values[3], 3, encoding.scale / 2);
}

TEST(Soc, GoesByEitherName) {
  EXPECT_EQ(find_soc("Snapdragon 8 gen 3").name, "SM8650");
  EXPECT_EQ(find_soc("8+ Gen 1").name, "SM8475");
  EXPECT_EQ(find_soc("sm8850").htp, 81);
  EXPECT_THAT(error_of([] { find_soc(""); }), HasSubstr("SM8750"));
}

}  // namespace
}  // namespace hexlm::test
