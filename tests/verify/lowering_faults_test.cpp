// Faults in the static graphs and in the host's program, planted by passes behind the lowering.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

/// Gives the nodes whose names begin with `readers` their second operand a row or a column further on.
void shift_operand(StaticGraph& graph, const std::string& readers, bool by_rows) {
  std::vector<StaticNode> nodes;
  for (StaticNode reader : graph.nodes) {
    const auto emit = [&](HtpOp op, const std::vector<TensorId>& inputs, int first, int count) {
      StaticTensor tensor = graph.tensors[reader.inputs[1]];
      tensor.name = fmt::format("shifted{}", graph.tensors.size());
      tensor.role = Role::Internal;
      (by_rows ? tensor.rows : tensor.columns) = count;
      graph.tensors.push_back(tensor);
      const auto id = static_cast<TensorId>(graph.tensors.size() - 1);
      nodes.push_back(
          {.op = op, .inputs = inputs, .output = id, .layer = reader.layer, .first = first, .origin = reader.origin});
      return id;
    };
    const bool has_input = reader.inputs.size() == 2 && graph.tensors[reader.inputs[1]].role == Role::Input;
    if (has_input && graph.label(reader).starts_with(readers)) {
      const TensorId whole = reader.inputs[1];
      const int size = by_rows ? graph.tensors[whole].rows : graph.tensors[whole].columns;
      const HtpOp cut = by_rows ? HtpOp::Pick : HtpOp::Slice;
      if (size > 1) {
        reader.inputs[1] = emit(by_rows ? HtpOp::JoinRows : HtpOp::JoinColumns,
                                {emit(cut, {whole}, 1, size - 1), emit(cut, {whole}, size - 1, 1)}, 0, size);
      }
    }
    nodes.push_back(reader);
  }
  graph.nodes = nodes;
}

StaticTensor& tensor_named(Lowered& lowered, const std::string& graph, const std::string& name) {
  return *std::ranges::find(std::ranges::find(lowered.graphs, graph, &StaticGraph::name)->tensors, name,
                            &StaticTensor::name);
}

template <class Kind>
std::vector<Kind*> steps_of(Schedule& schedule) {
  std::vector<Kind*> steps;
  for (Step& step : schedule.steps) {
    if (auto* known = std::get_if<Kind>(&step)) steps.push_back(known);
  }
  return steps;
}

Schedule& prefill_of(Lowered& lowered) { return lowered.program.schedules[0]; }
Schedule& decode_of(Lowered& lowered) { return lowered.program.schedules[1]; }

TEST_F(FaultTest, HeadsJoinedInAnotherOrder) {
  at_each("1.self_attn:heads (join_columns)",
          [](StaticGraph& /*graph*/, StaticNode& join) { std::swap(join.inputs[0], join.inputs[3]); });
  expect(FaultKind::Lowering, 1, "at model.layers.1.self_attn:");
}

TEST_F(FaultTest, RopePositionsOffByOne) {
  pass = [](Lowered& lowered) {
    for (StaticGraph& own : lowered.graphs) shift_operand(own, whole("1.self_attn.k_rope"), true);
  };
  expect(FaultKind::Lowering, 1, "at model.layers.1.self_attn.k_rope");
}

TEST_F(FaultTest, TheMaskOffByOneInDecode) {
  pass = [](Lowered& lowered) { shift_operand(lowered.graphs[1], whole("1.self_attn:shares"), false); };
  expect(FaultKind::Lowering, 1, "decode48_0, at model.layers.1.self_attn:");
}

TEST_F(FaultTest, AHostThatWritesTheMaskOfASlidingWindow) {
  pass = [](Lowered& lowered) { steps_of<WriteMask>(prefill_of(lowered))[0]->window = 40; };
  expect(FaultKind::Lowering, 0, "at model.layers.0.self_attn:");
}

TEST_F(FaultTest, AHostThatSwapsSineAndCosine) {
  pass = [](Lowered& lowered) {
    WriteRope& step = *steps_of<WriteRope>(decode_of(lowered))[0];
    std::swap(step.cos, step.sin);
  };
  expect(FaultKind::Lowering, 0, "at model.layers.0.self_attn.q_rope");
}

TEST_F(FaultTest, ASoftmaxOfOneHeadWithAnotherScale) {
  at_each("0.self_attn:shares2 (masked_softmax)",
          [](StaticGraph& /*graph*/, StaticNode& softmax) { softmax.factor *= 1.2F; });
  expect(FaultKind::Lowering, 0, "at model.layers.0.self_attn:");
}

TEST_F(FaultTest, ABiasLoweredInAnotherUnit) {
  use("qwen2");
  at_each("1.self_attn.v_proj (conv)", [](StaticGraph& /*graph*/, StaticNode& conv) {
    for (int32_t& units : conv.bias) units /= 2;
  });
  expect(FaultKind::Lowering, 1, "at model.layers.1.self_attn.v_proj");
}

TEST_F(FaultTest, DecodeReadsTheCacheWithAnotherScaleThanPrefillWrote) {
  pass = [](Lowered& lowered) { tensor_named(lowered, "decode48_0", "values_1").encoding.scale *= 1.01F; };
  expect(FaultKind::KvCache, 1, "values_1_0 is read with the scale");
}

TEST_F(FaultTest, AStaleKvRow) {
  pass = [](Lowered& lowered) { decode_of(lowered).steps.pop_back(); };
  expect(FaultKind::KvCache, 1, "values_1_0 holds in row");
}

TEST_F(FaultTest, PrefillAppendsKeysToTheValues) {
  auto& op = std::get<Attention>(node("0.self_attn").op);
  op.keys = op.values =
      std::vector<Range>(op.kv_heads, {-8, 8});  // with other scales, the program would be refused as it is
  pass = [](Lowered& lowered) {
    const std::vector<AppendRows*> appends = steps_of<AppendRows>(prefill_of(lowered));
    std::swap(appends[0]->to, appends[1]->to);
  };
  expect(FaultKind::KvCache, 0, "keys_0_0 holds in row 0");
}

TEST_F(FaultTest, SwappedShards) {
  options.layout.shard_bytes = 1;
  pass = [](Lowered& lowered) {
    const std::vector<Launch*> launches = steps_of<Launch>(decode_of(lowered));
    std::swap(*launches[0], *launches[1]);
  };
  expect(FaultKind::Lowering, 1, "launched before the layer that it follows");
}

TEST_F(FaultTest, ShardsThatDisagreeOnTheScaleOfTheirBoundary) {
  options.layout.shard_bytes = 1;
  pass = [](Lowered& lowered) { tensor_named(lowered, "prefill48_1", "stream_0").encoding.scale *= 1.05F; };
  expect(FaultKind::Lowering, 1, "the stream into model.layers.1");
}

TEST_F(FaultTest, RowsRoutedToAnotherExpert) {
  pass = [](Lowered& lowered) {
    std::vector<Launch>& experts = steps_of<MixExperts>(decode_of(lowered))[0]->experts;
    std::swap(experts[1], experts[2]);
  };
  use("phimoe");
  expect(FaultKind::Lowering, 0, "never got a row that chose it");
  use("qwen3_moe");
  expect(FaultKind::Lowering, 1, "model.layers.1.mlp");
}

TEST_F(FaultTest, AnActivationWithTheScaleZero) {
  at_each("1.mlp.up_proj (conv)",
          [](StaticGraph& own, StaticNode& conv) { own.tensors[conv.output].encoding.scale = 0; });
  expect_rule("layer 1, model.layers.1.mlp.up_proj (conv)");
  expect(FaultKind::ClippedRange, 1, "at model.layers.1.mlp.up_proj");
}

TEST_F(FaultTest, AnInputBufferThatIsTooSmall) {
  pass = [](Lowered& lowered) { --steps_of<Launch>(decode_of(lowered))[0]->inputs.back().rows; };
  expect(FaultKind::Lowering, 1, "values_1 takes 1536 bytes");
}

}  // namespace
}  // namespace hexlm::test
