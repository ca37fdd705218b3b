#include "cpu/plan.hpp"

#include <fmt/ranges.h>

#include "cpu/shares.hpp"
#include "graphs.hpp"

namespace hexlm::test {
namespace {

std::string describe(const Graph& graph, const cpu::Stage& stage) {
  std::vector<std::string_view> names;
  for (const auto [id, quantizes] : stage.steps) names.push_back(quantizes ? "quantize" : name_of(graph.nodes[id].op));
  return fmt::format("{}", fmt::join(names, " "));
}

TEST(CpuPlan, FusesRowOpsAndLinearsThatShareAnInput) {
  const Graph graph = tiny_graph({{Kept::Lpbq16}});
  const cpu::Plan plan = cpu::make_plan(graph, true);
  std::vector<std::string> stages(11);
  for (size_t i = 0; i < stages.size(); ++i) stages[i] = describe(graph, plan.stages[i]);
  EXPECT_THAT(stages, ElementsAre("embed rms_norm quantize", "linear linear linear", "rms_norm rope rms_norm rope",
                                  "attention", "quantize", "linear", "add rms_norm quantize", "linear linear",
                                  "gated quantize", "linear", "add layer_norm quantize"));
}

TEST(CpuPlan, OnlyKeysAndValuesOfTheLastLayerNeedAllRows) {
  const Graph graph = tiny_graph(kEveryWay);
  const cpu::Plan plan = cpu::make_plan(graph, true);
  const ValueId last = graph.attention_nodes().back();
  const std::vector<ValueId>& inputs = graph.nodes[last].inputs;
  EXPECT_FALSE(plan.values[inputs[0]].all_rows);
  EXPECT_TRUE(plan.values[inputs[1]].all_rows);
  EXPECT_TRUE(plan.values[inputs[2]].all_rows);
  for (ValueId id = last; id < graph.size(); ++id) EXPECT_FALSE(plan.values[id].all_rows);
}

TEST(CpuPlan, ReusesMemory) {
  const Graph graph = tiny_graph(kEveryWay);
  size_t without_reuse = 0;
  for (const Node& node : graph.nodes) without_reuse += cpu::stride_for(node.width) * sizeof(float);
  EXPECT_LT(cpu::make_plan(graph, false).row_bytes, without_reuse / 3);
}

TEST(Shares, CoverAllUnitsOnceAndInOrder) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const int units : {0, 1, 2, 7, 18, 100, 4748}) {
      const cpu::Shares shares(units, threads);
      int next = 0;
      for (int task = 0; task < shares.tasks(); next = shares[task++].end) {
        EXPECT_EQ(shares[task].first, next);
        EXPECT_GE(shares[task].size(), 0);
      }
      EXPECT_EQ(next, units);
    }
  }
}

}  // namespace
}  // namespace hexlm::test
