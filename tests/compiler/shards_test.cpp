#include "models/families.hpp"
#include "support/large_config.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

constexpr int64_t kGigabyte = 1'000'000'000;

TEST(Shards, AreAsFewAsTheHostsMemoryAllowsDownToFour) {
  Graph graph = describe_model(qwen3_4b_config()).graph;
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
