// What Qualcomm's compiler gets wrong without a word, and its failures, crashes and hangs.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class CompilerFaultTest : public FaultTest {
 protected:
  void SetUp() override {
#ifdef HEXLM_SANITIZE
    GTEST_SKIP() << "these make QNN overrun its own memory, which ASan would turn into other faults";
#endif
    FaultTest::SetUp();
  }
};

class SilentFaultTest : public CompilerFaultTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(SilentFaultTest, IsFoundAtItsOp) {
  in_qnn(GetParam(), whole("1.mlp.up_proj"));
  expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.up_proj (conv):\non the same inputs");
}

INSTANTIATE_TEST_SUITE_P(InQnn, SilentFaultTest,
                         ::testing::Values("scale", "half_the_blocks", "one_block_short", "blocks_of_8", "beyond_int8",
                                           "transposed_block_scales", "unsigned", "no_encoding", "fully_connected"),
                         [](const auto& about) { return std::string(about.param); });

TEST_F(CompilerFaultTest, AnOpThatIsWrongInItsLayerAndCrashesAlone) {
  in_qnn("scale", whole("1.mlp.up_proj"));
  set("CRASHES", "alone");
  EXPECT_EQ(expect(FaultKind::Compiler, 1, "QNN fails on it alone").op, whole("1.mlp.up_proj (conv)"));
}

TEST_F(CompilerFaultTest, AnOpThatSpoilsAnEarlierTensorAndCrashesAlone) {
  in_qnn("blocks_of_8", whole("1.mlp.up_proj"));
  set("CRASHES", "alone");
  EXPECT_EQ(expect(FaultKind::Compiler, 1, "QNN fails on this op alone").op, whole("1.mlp.up_proj (conv)"));
}

TEST_F(CompilerFaultTest, AWrongOpThatCrashesWhenItsLayerIsLaidOpen) {
  in_qnn("scale", whole("1.mlp.up_proj"));
  set("CRASHES", "exposed");
  EXPECT_EQ(expect(FaultKind::Compiler, 1, "This op is wrong on its own").op, whole("1.mlp.up_proj (conv)"));
}

TEST_F(CompilerFaultTest, BlocksOf24And48) {
  use("llama3");
  model->reference.reset();
  edit(weight("0.mlp.down_proj"), [](IntegerMatrix& matrix) {
    for (size_t first = 0; first < matrix.block_scales.size(); first += 3) {
      const std::span three(&matrix.block_scales[first], 3);
      const uint8_t common = std::ranges::max(three);
      for (size_t i = 16 * first; i < 16 * (first + 3); ++i)
        matrix.values[i] =
            static_cast<int8_t>(std::lround(1.0 * matrix.values[i] * matrix.block_scales[i / 16] / common));
      std::ranges::fill(three, common);
    }
  });
  for (const char* fault : {"blocks_of_24", "blocks_of_48"}) {
    in_qnn(fault, whole("0.mlp.down_proj"));
    expect(FaultKind::Compiler, 0, "at model.layers.0.mlp.down_proj (conv)");
  }
}

TEST_F(CompilerFaultTest, WeightsThatTheValidatorRefuses) {
  for (const char* fault : {"fewer_inputs", "out_in"}) {
    in_qnn(fault, whole("1.mlp.up_proj"));
    set("UNCHECKED", "");
    expect(FaultKind::Compiler, 1, "QNN's validator does not take this op");
    set("UNCHECKED", "1");
    options.patience_seconds = 3;
    expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.up_proj (conv)");
  }
}

TEST_F(CompilerFaultTest, ABiasDeclaredInAnotherUnit) {
  use("qwen2");
  in_qnn("bias_unit", whole("0.self_attn.v_proj"));
  expect(FaultKind::Compiler, 0, "at model.layers.0.self_attn.v_proj (conv)");
}

TEST_F(CompilerFaultTest, InputsThatAreNoMultipleOf32) {
  use("qwen2");
  at_each("1.mlp.down_proj:padded (join_columns)", [](StaticGraph& own, StaticNode& join) {
    own.tensors[join.inputs[1]].columns -= 16;
    own.tensors[join.output].columns -= 16;
  });
  expect_rule("it has 112 inputs");
  expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.down_proj (conv)");
}

TEST_F(CompilerFaultTest, NegativeChannelScales) {
  model->reference.reset();
  edit(weight("1.mlp.up_proj"), [](IntegerMatrix& matrix) {
    for (float& scale : matrix.channel_scales) scale = -scale;
    for (int8_t& value : matrix.values) value = static_cast<int8_t>(std::min(7, -value));
  });
  expect_rule("layer 1, model.layers.1.mlp.up_proj (conv): channel");
  expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.up_proj (conv)");
}

TEST_F(CompilerFaultTest, ADeadChannelWithATinyScale) {
  model->reference.reset();
  edit(weight("0.mlp.down_proj"), [](IntegerMatrix& matrix) { matrix.channel_scales[5] *= 1e-6F; });
  expect_rule("channel 5 has the scale");
  expect(FaultKind::Compiler, 0, "at model.layers.0.mlp.down_proj (conv)");
}

TEST_F(CompilerFaultTest, AMaskBySelect) {
  options.layout = {.context = 128, .chunk = 32, .draft = 0, .attention = AttentionForm::Whole};
  in_qnn("select", whole("1.self_attn:masked0"));
  expect(FaultKind::Compiler, 1, "at model.layers.1.self_attn:masked0");
}

TEST_F(CompilerFaultTest, NoSoc) {
  in_qnn("no_soc");
  expect(FaultKind::Compiler, std::nullopt, "HTP v68");
}

TEST_F(CompilerFaultTest, ABinaryThatLacksAGraph) {
  in_qnn("lost_graph");
  expect(FaultKind::Compiler, std::nullopt, "it lacks the graph");
}

TEST_F(CompilerFaultTest, ABinaryThatListsGraphsWhichItHasLost) {
  options.layout.share_weights = false;
  in_qnn("early_size");
  expect(FaultKind::Compiler, std::nullopt, "decode48_0");
}

TEST_F(CompilerFaultTest, AByteThatFlipsBeforeTheBinaryIsHashed) {
  options.layout.share_weights = false;
  options.layout.shard_bytes = 1;
  in_qnn("flipped_byte", "prefill48_1");
  expect(FaultKind::Compiler, 1, "in context1.bin");
}

TEST_F(CompilerFaultTest, ACompilerThatCrashes) {
  in_qnn("crash", whole("1.post_attention_layernorm"));
  expect(FaultKind::Compiler, 1,
         "post_attention_layernorm (rms_norm):\ncompiling this op alone is enough: Qualcomm's QNN crashed");
}

TEST_F(CompilerFaultTest, ACompilerThatCrashesOnTwoOpsTogether) {
  in_qnn("crash", whole("0.mlp:sigmoid,") + whole("0.mlp:activation"));
  expect(FaultKind::Compiler, 0, "the 2 ops from model.layers.0.mlp:sigmoid");
}

TEST_F(CompilerFaultTest, ACompilerThatHangs) {
  options.patience_seconds = 1.5;
  in_qnn("hang", whole("1.post_attention_layernorm"));
  expect(FaultKind::Compiler, 1, "this op alone is enough: Qualcomm's QNN hung");
}

TEST_F(CompilerFaultTest, ASimulatorThatCrashes) {
  in_qnn("crash_in_execution", whole("0.self_attn.q_rope:along1"));
  expect(FaultKind::Compiler, 0, "q_rope:along1 (multiply):\nexecuting this op alone");
}

}  // namespace
}  // namespace hexlm::test
