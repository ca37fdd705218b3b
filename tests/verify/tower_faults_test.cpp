#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class TowerFaults : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    use("../vision/qwen2_5_vl");
    component = Component::Vision;
    options.layout.patches = {128};
  }

  Node& block(const std::string& name) {
    return *std::ranges::find(graph().nodes, "visual.blocks." + name, &Node::name);
  }

  void at_masks(const std::function<void(WritePatchMask&)>& change) {
    pass = [=](Lowered& lowered) {
      for (Step& step : lowered.program.schedules.front().steps) {
        if (auto* mask = std::get_if<WritePatchMask>(&step)) change(*mask);
      }
    };
  }
};

TEST_F(TowerFaults, AWeightWithItsScalesReversed) {
  edit(graph().weights[block("1.attn.proj").as<Linear>()->weight],
       [](IntegerMatrix& matrix) { std::ranges::reverse(matrix.channel_scales); });
  EXPECT_TRUE(expect(FaultKind::Weights, 1, "attn.proj").in_tower);
}

TEST_F(TowerFaults, ANarrowRange) {
  Range& range = block("1.mlp.up_proj").range;
  range = {range.low / 10, range.high / 10};
  expect(FaultKind::ClippedRange, 1, "up_proj");
}

TEST_F(TowerFaults, WindowsThatAreIgnored) {
  at_masks([](WritePatchMask& mask) { mask.window = 0; });
  expect(FaultKind::Lowering, 0, "attn");
}

TEST_F(TowerFaults, PaddingThatIsMaskedInTheWrongPlace) {
  at_masks([](WritePatchMask& mask) { mask.first_key += mask.window == 0 ? 16 : 0; });
  expect(FaultKind::Lowering, 1, "attn");
}

TEST_F(TowerFaults, TextRangesThatLeaveOutImageEmbeddings) {
  component = Component::Text;
  const std::vector table = graph().weights[graph().embedding_table()].to_matrix().values;
  graph().nodes[0].range = {std::ranges::min(table), std::ranges::max(table)};
  EXPECT_FALSE(expect(FaultKind::ClippedRange, -1, "embed_tokens").in_tower);
}

}  // namespace
}  // namespace hexlm::test
