#include "compiler/lower.hpp"

#include "support/models.hpp"

namespace hexlm::test {
namespace {

class RulesTest : public ::testing::Test {
 protected:
  StaticNode& first(HtpOp op) { return *std::ranges::find(lowered.graphs[0].nodes, op, &StaticNode::op); }
  StaticTensor& tensor(TensorId id) { return lowered.graphs[0].tensors[id]; }
  std::string refusal(const char* soc = "SM8650") {
    return error_of([&] { check_rules(lowered.graphs, graph.weights, find_soc(soc), true); });
  }

  Graph graph = tiny_quantized("llama");
  Lowered lowered = lowered_with(graph, {.context = 32, .chunk = 8});
};

TEST_F(RulesTest, AnActivationNeedsAScale) {
  tensor(first(HtpOp::Conv).output).encoding.scale = 0;
  EXPECT_THAT(refusal(), HasSubstr("layer 0, model.layers.0.self_attn.q_proj (conv)"));
}

TEST_F(RulesTest, LpbqNeedsSixteenBitsInAndOut) {
  tensor(first(HtpOp::Conv).output).encoding = Encoding::symmetric(1, 8);
  EXPECT_THAT(refusal(), HasSubstr("from 16 to 8 bits"));
}

TEST_F(RulesTest, AChannelScaleMustNotVanish) {
  Weight& weight = graph.weights[first(HtpOp::Conv).weight];
  for (const float scale : {0.0F, -1.0F, 1e-12F}) {
    IntegerMatrix integers = unpack_weight(weight);
    integers.channel_scales[5] = scale;
    weight = pack_weight(weight.name, integers);
    EXPECT_THAT(refusal(), HasSubstr("channel 5 has the scale"));
  }
}

TEST_F(RulesTest, InputsComeInMultiplesOf32) {
  graph.weights[1] = pack_weight("w", {2, 48, 0, std::vector<int8_t>(96), {}, {1, 1}});
  const Encoding any = Encoding::symmetric(1);
  lowered.graphs = {
      {"g", 0, {{"x", Role::Input, 1, 48, any}, {"y", Role::Output, 1, 2, any}}, {{HtpOp::Conv, {0}, 1, 0, 1}}}};
  lowered.graphs[0].origins = {{"y"}};
  EXPECT_THAT(refusal(), HasSubstr("48 inputs, but the HTP needs a multiple of 32"));
}

TEST_F(RulesTest, ShapesMustFit) {
  first(HtpOp::MatMulTransposed).op = HtpOp::MatMul;
  EXPECT_THAT(refusal(), HasSubstr("cannot make [8, 40] from [8, 16] [40, 16]"));
}

TEST_F(RulesTest, KeysMustBeSymmetric) {
  tensor(first(HtpOp::MatMulTransposed).inputs[1]).encoding.zero = 100;
  EXPECT_THAT(refusal(), HasSubstr("not encoded symmetrically"));
}

TEST_F(RulesTest, SharingHasLimits) {
  EXPECT_THAT(refusal("SM8450"), HasSubstr("cannot share weights on SM8450"));
  lowered.graphs.resize(kMaxGraphsSharingWeights + 1, lowered.graphs.back());
  EXPECT_THAT(refusal(), HasSubstr("more than the 64 graphs"));
  lowered.graphs.resize(400, lowered.graphs.back());
  EXPECT_THAT(refusal(), HasSubstr("would set aside 4000 MiB for 400 graphs"));
}

TEST_F(RulesTest, TheMaskStaysWithinAMebibyte) {
  graph.max_context = 32768;
  EXPECT_EQ(default_layout(graph, {.context = 16384}).shapes.front().rows, 32);
  EXPECT_THAT(error_of([&] { make_plan(graph, {.context = 8192, .chunk = 128}); }), HasSubstr("from 2 to 64"));
}

}  // namespace
}  // namespace hexlm::test
