// Faults whose remedy is known: the build applies it, is verified again, and says so.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class WorkaroundTest : public FaultTest {
 protected:
  WorkaroundTest() { options.works_around = true; }

  void expect_mended(const std::string& fault, const std::string& change) {
    const Report report = verify();
    EXPECT_TRUE(report.verified()) << report.fault.value_or(Fault()).message();
    EXPECT_THAT(report.workarounds, ElementsAre(AllOf(HasSubstr(fault), HasSubstr(change))));
  }

  void narrow(const std::string& name, float factor) {
    Range& range = node(name).range;
    range = {range.low / factor, range.high / factor};
  }
};

TEST_F(WorkaroundTest, AnLpbqWeightThatFailsGoesAsInt8) {
  in_qnn("fail_on_lpbq", whole("1.mlp.down_proj"));
  expect_mended("only with 16-bit activations", "the 2 weights of [64, 128] go to the NPU as int8");
}

TEST_F(WorkaroundTest, AnLpbqWeightThatIsComputedWronglyGoesAsInt8) {
  in_qnn("transposed_block_scales", whole("1.mlp.down_proj"));
  expect_mended("at model.layers.1.mlp.down_proj (conv)", "go to the NPU as int8");
}

TEST_F(WorkaroundTest, AttentionThatCrashesHeadByHeadGoesInGroups) {
  in_qnn("crash", whole("0.self_attn:scores1"));
  expect_mended("crashed", "--attention groups");
}

TEST_F(WorkaroundTest, ACoarseEightBitTensorGets16) {
  use("llama", "w8a8");
  node("1.mlp.gate_proj").range.high *= 100;
  expect_mended("a coarse activation range in layer 1", "model.layers.1.mlp.gate_proj has 16-bit activations");
}

TEST_F(WorkaroundTest, ARangeThatClipsIsWidened) {
  narrow("1.mlp.gate_proj", 10);
  expect_mended("at model.layers.1.mlp.gate_proj", "is 4 times as wide");
}

TEST_F(WorkaroundTest, KeysThatClipAreWidenedInTheirHeadAlone) {
  Range& range = std::get<Attention>(node("1.self_attn").op).keys[1];
  range = {range.low / 5, range.high / 5};
  expect_mended("at the keys of model.layers.1.self_attn", "the keys of head 1 of model.layers.1.self_attn is 4 times");
}

TEST_F(WorkaroundTest, ScoresThatClipAreWidened) {
  for (Range& top : std::get<Attention>(node("1.self_attn").op).top_scores) top = {top.low / 10, top.high / 10};
  expect_mended("the range of its scores", "the scores of model.layers.1.self_attn is 4 times");
}

TEST_F(WorkaroundTest, ARemedyThatDoesNotHelpEndsInARefusal) {
  narrow("1.mlp.gate_proj", 100);
  expect(FaultKind::ClippedRange, 1, "at model.layers.1.mlp.gate_proj");
  use("llama");
  in_qnn("scale", whole("1.mlp.up_proj"));
  expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.up_proj (conv)");
}

}  // namespace
}  // namespace hexlm::test
