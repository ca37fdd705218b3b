#include "verify/simulation.hpp"

#include <set>

#include "npu/qnn/isolated.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

/// Qualcomm's compiler gets `compiled` and `weights`, which a test may spoil; the emulator gets the sound ones.
class SimulationTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!qnn::kHostCompiles) GTEST_SKIP() << "Qualcomm's compiler runs only on x86-64 Linux";
  }

  void prepare(Graph model, int64_t shard_bytes = LowerOptions().shard_bytes) {
    graph = std::move(model);
    lowered = lower(graph, {.context = 32, .chunk = 8, .shard_bytes = shard_bytes});
    compiled = lowered.graphs;
    weights = graph.weights;
  }

  /// The layers that fail, each once.
  std::set<int> failing_layers() {
    Simulation simulation(graph, lowered, {{.tokens = random_tokens(11, 1)}, {.tokens = {7}}}, shared_pool());
    const qnn::Target target{qnn_folder(), find_soc("SM8650")};
    for (int context = 0; context < lowered.program.binaries; ++context) {
      simulation.run_next(
          std::make_shared<qnn::IsolatedContext>(target, compiled, context, weights, true, Reporter::silent()),
          Reporter::silent());
    }
    answers = simulation.answers();
    EXPECT_EQ(simulation.errors().size(), 2 * graph.layers() + 1);
    std::set<int> layers;
    for (const LayerError& error : simulation.errors()) {
      if (error.error > kMostLayerError) layers.insert(error.layer);
    }
    return layers;
  }

  Weight& weight_named(const std::string& name) { return *std::ranges::find(weights, name, &Weight::name); }

  Graph graph;
  Lowered lowered;
  std::vector<StaticGraph> compiled;
  std::vector<Weight> weights;
  Recording answers;
};

TEST_F(SimulationTest, ShardsOfMixedFormatsAgreeOneAtATime) {
  prepare(
      tiny_quantized("qwen2",
                     {"mixed", WeightFormat::Lpbq32, {{"v_proj", WeightFormat::Int8}, {"mlp", WeightFormat::Lpbq16}}}),
      1);
  EXPECT_EQ(lowered.program.binaries, 3);
  EXPECT_THAT(failing_layers(), ElementsAre());
  EXPECT_LT(answers.compare(*make_emulator_model(graph, lowered, shared_pool()), Reporter::silent()).kl, 1e-3);
}

TEST_F(SimulationTest, LayerNormGeluAndAHugeBiasAgree) {
  Graph model = tiny_model("llama-linear");
  for (Node& node : model.nodes) {
    if (const auto* norm = node.as<RmsNorm>()) node.op = LayerNorm{norm->gain, norm->gain, norm->epsilon};
    if (node.as<Gated>() != nullptr) node.op = Gated{Nonlinearity::Gelu};
  }
  Weight& bias = *std::ranges::find(model.weights, "model.layers.1.mlp.down_proj.bias", &Weight::name);
  Matrix values = bias.to_matrix();
  values.values[3] = 3000;
  bias = float_weight(bias.name, values);
  round_to_nearest(model, Recipe::named("w4a16").formats(model), shared_pool(), Reporter::silent());
  calibrate_ranges(model, {Window::of_text(random_tokens(32, 1))}, shared_pool(), Reporter::silent());
  prepare(model);
  EXPECT_EQ(std::ranges::count(compiled[0].tensors, "model.layers.1.mlp.down_proj:product", &StaticTensor::name), 1);
  EXPECT_THAT(failing_layers(), ElementsAre());
}

TEST_F(SimulationTest, WrongScalesAreFoundInTheirLayer) {
  prepare(tiny_quantized("llama"));
  Weight& weight = weight_named("model.layers.0.mlp.up_proj.weight");
  IntegerMatrix integers = unpack_weight(weight);
  std::ranges::reverse(integers.block_scales);
  weight = pack_weight(weight.name, integers);
  EXPECT_THAT(failing_layers(), ElementsAre(0));
}

TEST_F(SimulationTest, AWrongSoftmaxInDecodeAloneIsFound) {
  prepare(tiny_quantized("llama"));
  for (StaticNode& node : compiled[1].nodes) {
    if (node.op == HtpOp::Softmax && node.layer == 1) node.factor *= 2;
  }
  EXPECT_THAT(failing_layers(), ElementsAre(1));
}

TEST_F(SimulationTest, ASmallFaultIsFoundBesideACoarseStream) {
  Graph model = tiny_quantized("llama");
  for (Node& node : model.nodes) {
    if (node.as<Add>() != nullptr) node.range = {-20000, 20000};  // as a first token's huge activations make it
  }
  prepare(model);
  EXPECT_THAT(failing_layers(), ElementsAre());
  Weight& weight = weight_named("model.layers.1.self_attn.o_proj.weight");
  IntegerMatrix integers = unpack_weight(weight);
  for (float& scale : integers.channel_scales) scale *= 0.9F;
  weight = pack_weight(weight.name, integers);
  EXPECT_THAT(failing_layers(), ElementsAre(1));
}

TEST_F(SimulationTest, WhatQnnsValidatorRefusesIsNamed) {
  prepare(tiny_quantized("llama"));
  const StaticNode& conv = *std::ranges::find(compiled[0].nodes, HtpOp::Conv, &StaticNode::op);
  compiled[0].tensors[conv.output].encoding = Encoding::symmetric(8, 8);
  EXPECT_THAT(error_of([&] { failing_layers(); }), AllOf(HasSubstr("layer 0, model.layers.0.self_attn.q_proj (conv)"),
                                                         HasSubstr("backendValidateOpConfig")));
}

}  // namespace
}  // namespace hexlm::test
