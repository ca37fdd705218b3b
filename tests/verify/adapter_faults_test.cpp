// Faults that show only while an adapter is chosen.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class AdapterFaults : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    use("llama", "w8a16", {"tuned=" + data_path("models/llama-lora").string()});
  }
};

TEST_F(AdapterFaults, ASoundBuildIsVerified) {
  const Report report = verify();
  EXPECT_TRUE(report.verified()) << (report.fault ? report.fault->message() : "");
}

TEST_F(AdapterFaults, AFactorWithWrongScales) {
  edit(weight("1.mlp.down_proj.lora_b"), [](IntegerMatrix& integers) {
    for (float& scale : integers.channel_scales) scale *= 1.2F;
  });
  expect(FaultKind::Weights, 1, "model.layers.1.mlp.down_proj.lora_b");
}

TEST_F(AdapterFaults, AMaskThatIsAdded) {
  at_each("1.mlp.down_proj.lora_ranks (multiply)",
          [](StaticGraph& /*graph*/, StaticNode& product) { product.op = HtpOp::Add; });
  expect(FaultKind::Lowering, 1, "at model.layers.1.mlp.down_proj.lora_ranks:");
}

TEST_F(AdapterFaults, AFactorThatQnnGetsWrong) {
  in_qnn("out_in", whole("1.mlp.down_proj.lora_b"));
  expect(FaultKind::Compiler, 1, "model.layers.1.mlp.down_proj.lora_b");
}

TEST_F(AdapterFaults, AnAdapterThatIsNotTheFloatModels) {
  Reference& reference = model->reference.value();
  reference.adapters[0] = reference.logits;
  reference.adapters[0].script = with_adapter(0, reference.logits.script);
  options.max_kl = 0.05;
  EXPECT_THAT(verify().fault.value().message(), HasSubstr("with the adapter tuned, "));
}

}  // namespace
}  // namespace hexlm::test
