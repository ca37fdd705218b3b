// A model whose branches end in a norm: its stream is in floats and reaches 100,000, and its branches are rotated.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class NormedBranches : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    if (!IsSkipped()) use("gemma3");
  }

  static std::vector<float>& constant_of(StaticGraph& graph, const StaticNode& node) {
    return graph.tensors[node.inputs[1]].constant;
  }
};

TEST_F(NormedBranches, AreVerifiedInOneBinaryAndInOneForEachLayer) {
  for (const int64_t shard_bytes : {options.layout.shard_bytes, int64_t{1}}) {
    options.layout.shard_bytes = shard_bytes;
    const Report report = verify();
    EXPECT_TRUE(report.verified()) << (report.fault ? report.fault->message() : "");
    EXPECT_LT(report.worst_layer_error(), kMostLayerError / 4);
  }
}

TEST_F(NormedBranches, ABranchMayBeLargerThanAnyFloatOf16Bits) {
  constexpr float kFactor = 1 << 18;
  edit(weight("2.mlp.down_proj"), [&](IntegerMatrix& down) {
    for (float& scale : down.channel_scales) scale *= kFactor;
  });
  Range& range = node("2.mlp.down_proj").range;
  range = {range.low * kFactor, range.high * kFactor};
  ASSERT_GT(range.peak(), 2 * kFp16Encoding.range().high);
  model->reference.reset();
  const Report report = verify();
  EXPECT_TRUE(report.verified()) << (report.fault ? report.fault->message() : "");
}

TEST_F(NormedBranches, AStreamThatNoFloatOf16BitsHoldsIsRefusedByName) {
  node("1.post_attention_layernorm.residual").range.include(70'000);
  EXPECT_THAT(error_of([&] { verify(); }), HasSubstr("1.post_attention_layernorm.residual reaches 70000"));
}

TEST(Floats, ThatAreNotANumberAreBeyondAnyLimit) { EXPECT_GT(beyond_rounding(NAN, 1, 1, kFp16Encoding), 1); }

TEST_F(NormedBranches, AWrongSignInTheHadamardMatrix) {
  at_each("0.input_layernorm.hadamard:block0 (matmul)", [](StaticGraph& own, StaticNode& product) {
    for (float& sign : std::span(constant_of(own, product)).first(4)) sign = -sign;
  });
  expect(FaultKind::Lowering, 0, "at model.layers.0.input_layernorm.hadamard:");
}

TEST_F(NormedBranches, WrongGainsCannotHideBesideAHugeOne) {
  at_each("0.post_attention_layernorm (rms_norm)", [](StaticGraph& own, StaticNode& norm) {
    for (float& gain : constant_of(own, norm)) gain *= std::abs(gain) < 1 ? 1.1F : 1;
  });
  expect(FaultKind::Lowering, 0, "at model.layers.0.post_attention_layernorm:");
}

TEST_F(NormedBranches, ANormOfFloatsAndIntegersIsRefusedByRule) {
  at_each("1.post_attention_layernorm (rms_norm)",
          [](StaticGraph& own, StaticNode& norm) { own.tensors[norm.inputs[1]].encoding = Encoding::symmetric(1); });
  expect_rule("1.post_attention_layernorm (rms_norm): it has both floats and integers");
}

}  // namespace
}  // namespace hexlm::test
