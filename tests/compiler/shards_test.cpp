#include <nlohmann/json.hpp>

#include "models/families.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

constexpr int64_t kGigabyte = 1'000'000'000;

TEST(Shards, AreAsFewAsTheHostsMemoryAllowsDownToFour) {
  Json config = read_json(data_path("models/qwen3/config.json"));
  config.erase("layer_types");
  config.update({{"hidden_size", 2560},
                 {"intermediate_size", 9728},
                 {"num_hidden_layers", 36},
                 {"num_attention_heads", 32},
                 {"num_key_value_heads", 8},
                 {"head_dim", 128},
                 {"vocab_size", 151936},
                 {"max_position_embeddings", 40960}});
  Graph graph = describe_model(Config::parse(config.dump(), "config")).graph;
  Recipe::named("w4a16").set_formats(graph);

  for (const auto& [host, binaries] : {std::pair(10, 13), {24, 5}, {32, 4}, {512, 4}}) {
    const Plan plan = make_plan(graph, {.host_bytes = host * kGigabyte});
    EXPECT_EQ(plan.shards.size(), binaries) << host;
    for (const Shard& shard : plan.shards) EXPECT_LE(shard.compiler_bytes, std::min(host * 0.8, 25.0) * kGigabyte);
  }
  EXPECT_EQ(make_plan(graph, {.compiler_bytes = 8 * kGigabyte, .host_bytes = 512 * kGigabyte}).shards.size(), 13);
}

}  // namespace
}  // namespace hexlm::test
