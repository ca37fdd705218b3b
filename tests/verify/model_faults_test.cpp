// Faults in the quantized model: its weights and its ranges.
#include "verify/gates/passages.hpp"
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

TEST_F(FaultTest, NothingIsFoundInASoundBuild) {
  const Report report = verify();
  EXPECT_TRUE(report.verified());
  EXPECT_EQ(std::ranges::count(report.weights, 1, &WeightError::layer), 9);
  EXPECT_EQ(std::ranges::count(report.ops, 1, &OpError::layer), 17);
}

TEST_F(FaultTest, ATransposedSquareWeight) {
  Weight& square = weight("1.self_attn.o_proj");
  square = float_weight(square.name, transposed(square.to_matrix()));
  round_to_nearest(graph(), Recipe::named("w4a16").formats(graph()), shared_pool(), Reporter::silent());
  expect(FaultKind::Weights, 1, "at model.layers.1.self_attn.o_proj");
}

TEST_F(FaultTest, BlocksOf16ReadAs32) {
  edit(weight("1.mlp.down_proj"), [](IntegerMatrix& matrix) {
    matrix.block = 32;
    matrix.block_scales.resize(matrix.block_scales.size() / 2);
  });
  expect(FaultKind::Weights, 1, "at model.layers.1.mlp.down_proj");
}

TEST_F(FaultTest, ARoundingThatGoesWrongInTheQuantizer) {
  const Graph unrounded = graph();
  edit(weight("1.mlp.up_proj"), [](IntegerMatrix& matrix) { std::ranges::fill(matrix.block_scales, 4); });
  sketch_float_ops(graph(), unrounded, passage_of(*model->reference), *model->reference, shared_pool(),
                   Reporter::silent());
  const Fault fault = expect(FaultKind::Weights, 1, "at model.layers.1.mlp.up_proj");
  EXPECT_THAT(fault.remedy, HasSubstr(R"('{"budget":0.0,"overrides":{"model.layers.1.mlp.up_proj.weight":"int8"}}')"));
}

TEST_F(FaultTest, SwappedHeadsInAWeight) {
  edit(weight("0.self_attn.q_proj"), [](IntegerMatrix& matrix) {
    const auto swap_first_quarters = [](auto& all) {
      std::swap_ranges(all.begin(), all.begin() + all.size() / 4, all.begin() + all.size() / 4);
    };
    swap_first_quarters(matrix.values);
    swap_first_quarters(matrix.block_scales);
    swap_first_quarters(matrix.channel_scales);
  });
  expect(FaultKind::Weights, 0, "at model.layers.0.self_attn.q_proj");
}

TEST_F(FaultTest, AWeightOfAnotherLayer) {
  weight("1.mlp.up_proj").data = weight("0.mlp.up_proj").data;
  expect(FaultKind::Weights, 1, "at model.layers.1.mlp.up_proj");
}

TEST_F(FaultTest, AnInt8WeightThatWasAFifthOffFromTheStart) {
  use("llama", "w8a16");
  for (float& value : model->reference->ops.at(whole("1.mlp.up_proj")).in_float) value *= 1.25F;
  expect(FaultKind::Weights, 1, "limit for int8: 15%");
}

TEST_F(FaultTest, AGainThatIsTooLarge) {
  Weight& gain = weight("1.input_layernorm");
  Matrix values = gain.to_matrix();
  for (float& value : values.values) value *= 1.05F;
  gain = float_weight(gain.name, values);
  expect(FaultKind::Weights, 1, "at model.layers.1.input_layernorm");
}

TEST_F(FaultTest, AnExpertWithItsGateAndUpSwapped) {
  use("phimoe");
  Expert& expert = std::get<Experts>(node("1.block_sparse_moe").op).experts[2];
  std::swap(expert.gate, expert.up);
  expect(FaultKind::Weights, 1, "experts.2.gate");
}

TEST_F(FaultTest, EmbeddingsTwiceTooLarge) {
  edit(graph().weights[graph().embedding_table()], [](IntegerMatrix& matrix) {
    for (float& scale : matrix.channel_scales) scale *= 2;
  });
  expect(FaultKind::Weights, -1, "the embedding");
}

TEST_F(FaultTest, ARangeTenTimesTooNarrow) {
  for (const char* name : {"0.self_attn.q_proj", "0.self_attn", "1.mlp.gate_proj", "1.mlp.down_proj.residual"}) {
    use("llama");
    Range& range = node(name).range;
    range = {range.low / 10, range.high / 10};
    expect(FaultKind::ClippedRange, node(name).layer, "at " + whole(name) + ":");
  }
}

TEST_F(FaultTest, ARangeTooWideForItsSteps) {
  node("1.mlp").range.high *= 1e5F;
  expect(FaultKind::CoarseRange, 1, "at model.layers.1.mlp:");
}

TEST_F(FaultTest, AnEightBitRangeTooWideForItsSteps) {
  use("llama", "w8a8");
  node("1.mlp.gate_proj").range.high *= 100;
  const Fault fault = expect(FaultKind::CoarseRange, 1, "at model.layers.1.mlp.gate_proj");
  EXPECT_THAT(fault.remedy, HasSubstr(R"('{"base":"w8a8","keep_16_bits":["model.layers.1.mlp.gate_proj.weight"]}')"));
}

TEST_F(FaultTest, AnInputSoCoarseThatTheHtpsSumsLoseTheAnswerIsRefused) {
  Range& range = graph().nodes[graph().nodes.back().inputs[0]].range;
  range = {range.low * 4000, range.high * 4000};
  expect(FaultKind::CoarseRange, graph().layers(), "at lm_head");
}

TEST_F(FaultTest, RangesThatAddUpAreRefusedWhateverMaxKlSays) {
  for (Node& one : graph().nodes) {
    if (auto* attention = std::get_if<Attention>(&one.op)) {
      for (Range& range : attention->keys) range.high *= 25;
    }
  }
  options.max_kl = 100;
  const std::optional<Fault> fault = verify().fault;
  ASSERT_TRUE(fault);
  EXPECT_THAT(fault->evidence, AllOf(HasSubstr("divergence from the CPU"), HasSubstr("limit of 0.0875")));
  EXPECT_THAT(fault->remedy, Not(HasSubstr("--max-kl")));
}

TEST_F(FaultTest, ARangeThatIsNearItsLimitIsNotBlamedForOthersThatAddUp) {
  for (const ValueId id : graph().attention_nodes()) {
    for (Range& range : std::get<Attention>(graph().nodes[id].op).keys) range.high *= 25;
  }
  Range& harmless = node("1.mlp.up_proj").range;
  harmless = {harmless.low / 5, harmless.high / 5};
  options.works_around = true;
  const Report report = verify();
  ASSERT_TRUE(report.fault);
  EXPECT_EQ(report.fault->op, "");
  EXPECT_THAT(report.fault->evidence, ::testing::ContainsRegex("row:\n[0-9.]+% rounded away at the keys of"));
  EXPECT_THAT(report.workarounds, ElementsAre());
}

TEST_F(FaultTest, ACoarseGateIsNoFaultOfTheLowering) {
  use("llama", "w8a16");  // which rounding method gave the weights should not matter
  Range& range = node("0.mlp.gate_proj").range;
  range = {range.low * 400, range.high * 400};  // from 450 on, the simulator's rounding may pass its own limit
  const Report report = verify();
  EXPECT_TRUE(report.verified()) << report.fault->message();
  range = {range.low * 45, range.high * 45};
  expect(FaultKind::CoarseRange, 0, "at model.layers.0.mlp");
}

TEST_F(FaultTest, ACoarseGateThatTheSimulatorRoundsOtherwiseIsNamed) {
  int refused = 0;
  for (const float factor : {450.F, 600.F, 750.F}) {
    use("llama");
    Range& range = node("0.mlp.gate_proj").range;
    range = {range.low * factor, range.high * factor};
    const std::optional<Fault> fault = verify().fault;
    if (!fault) continue;
    ++refused;
    EXPECT_EQ(name_of(fault->kind), name_of(FaultKind::CoarseRange)) << fault->message();
    EXPECT_THAT(fault->op, HasSubstr("layers.0.mlp"));
  }
  EXPECT_GT(refused, 0);
}

TEST_F(FaultTest, ScoresThatLeaveTheirRange) {
  for (Range& top : std::get<Attention>(node("1.self_attn").op).top_scores) top = {top.low / 10, top.high / 10};
  expect(FaultKind::ClippedRange, 1, "at model.layers.1.self_attn:");
}

TEST_F(FaultTest, AKvScaleThatClips) {
  Range& range = std::get<Attention>(node("1.self_attn").op).keys[1];
  range = {range.low / 10, range.high / 10};
  expect(FaultKind::KvCache, 1, "the keys of model.layers.1.self_attn");
}

TEST_F(FaultTest, AKvScaleThatIsTooCoarse) {
  for (Range& range : std::get<Attention>(node("0.self_attn").op).values) range.high *= 100;
  expect(FaultKind::KvCache, 0, "the values of model.layers.0.self_attn");
}

}  // namespace
}  // namespace hexlm::test
