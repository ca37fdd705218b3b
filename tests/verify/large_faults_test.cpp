// Faults in a real model of 24 layers or more, behind the layer that gives its first token huge activations.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class LargeFaultTest : public FaultTest {
 protected:
  void SetUp() override {
    const std::optional<std::string> folder = environment("HEXLM_LARGE_PACKAGE");
    if (!folder) GTEST_SKIP() << "HEXLM_LARGE_PACKAGE names no package; `make test-large` makes one";
    const Package package(*folder);
    model = {package.graph(), package.codec(), package.reference(), package.manifest().source};
  }
};

TEST_F(LargeFaultTest, AWeightOfAnotherLayer) {
  const std::string name = weight("9.mlp.up_proj").name;
  weight("9.mlp.up_proj") = weight("10.mlp.up_proj");
  weight("9.mlp.up_proj").name = name;
  expect(FaultKind::Weights, 9, "at model.layers.9.mlp.up_proj");
}

// A tenth of this range still holds most of a row, and does not change the model's KL divergence.
TEST_F(LargeFaultTest, ARangeFiftyTimesTooNarrow) {
  Range& range = node("11.mlp.gate_proj").range;
  range = {range.low / 50, range.high / 50};
  expect(FaultKind::ClippedRange, 11, "at model.layers.11.mlp.gate_proj");
}

TEST_F(LargeFaultTest, AKvScaleThatIsTooCoarse) {
  for (Range& range : std::get<Attention>(node("15.self_attn").op).values) range.high *= 100;
  expect(FaultKind::KvCache, 15, "the values of model.layers.15.self_attn");
}

TEST_F(LargeFaultTest, TwoHeadsJoinedInAnotherOrder) {
  at_each("20.self_attn:heads (join_columns)",
          [](StaticGraph& /*graph*/, StaticNode& join) { std::swap(join.inputs[0], join.inputs[3]); });
  expect(FaultKind::Lowering, 20, "at model.layers.20.self_attn:");
}

TEST_F(LargeFaultTest, ACompilerThatTakesScalesATenthTooSmall) {
  in_qnn("scale", whole("17.mlp.down_proj"));
  expect(FaultKind::Compiler, 17, "at model.layers.17.mlp.down_proj (conv)");
}

}  // namespace
}  // namespace hexlm::test
