#include "backend/logits.hpp"
#include "npu/soc.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

// The static encodings' own noise is a tenth of this. A mask or a position that is off by one gives a hundred times it.
constexpr double kEncodingNoise = 0.01;

struct BothBackends {
  explicit BothBackends(const std::string& name, const LowerOptions& options = {.context = 48, .chunk = 8})
      : graph(tiny_quantized(name)),
        cpu(make_cpu_model(graph, shared_pool(), {.float_activations = true})),
        emulator(make_emulator_model(graph, lower(graph, options), shared_pool())) {}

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

INSTANTIATE_TEST_SUITE_P(Families, EmulatorTest, ::testing::Values("llama", "llama3", "qwen2", "qwen3", "phi3"));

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
    taker->import_cache(giver->export_cache());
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
