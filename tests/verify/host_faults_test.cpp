// Models in whose layers the host has a part: a delta rule, a layer's own embedding, or an image's rows.
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class HostFaults : public FaultTest {
 protected:
  /// The steps of that kind, in every schedule.
  template <class Kind>
  void at_steps(const std::function<void(std::vector<Kind*>&)>& change) {
    pass = [=](Lowered& lowered) {
      for (Schedule& schedule : lowered.program.schedules) {
        std::vector<Kind*> steps;
        for (Step& step : schedule.steps) {
          if (auto* known = std::get_if<Kind>(&step)) steps.push_back(known);
        }
        change(steps);
      }
    };
  }
};

TEST_F(HostFaults, SoundModelsAreVerifiedWithABinaryForEachLayer) {
  options.layout.shard_bytes = 1;
  for (const char* name : {"qwen3_5", "gemma4"}) {
    use(name, "w4a16");
    const Report report = verify();
    EXPECT_TRUE(report.verified()) << name << (report.fault ? report.fault->message() : "");
  }
}

TEST_F(HostFaults, DecaysAndRatesThatHaveChangedPlaces) {
  use("qwen3_5");
  at_steps<Recur>([](std::vector<Recur*>& steps) { std::swap(steps[1]->from[1], steps[1]->from[2]); });
  expect(FaultKind::Lowering, 2, "at model.layers.2.linear_attn:");
}

TEST_F(HostFaults, TwoDeltaRulesOnOneState) {
  use("qwen3_5");
  at_steps<Recur>([](std::vector<Recur*>& steps) { steps[1]->node = steps[0]->node; });
  expect(FaultKind::Lowering, 2, "at model.layers.2.linear_attn:");
}

TEST_F(HostFaults, ADeltaRuleWhoseRangeClips) {
  use("qwen3_5");
  Range& range = node("0.linear_attn").range;
  range = {range.low / 10, range.high / 10};
  expect(FaultKind::ClippedRange, 0, "model.layers.0.linear_attn");
}

TEST_F(HostFaults, AnAttentionGateThatIsNoSigmoid) {
  use("qwen3_5");
  at_each("1.self_attn.gated:activation (sigmoid)",
          [](StaticGraph& /*graph*/, StaticNode& gate) { gate.op = HtpOp::Gelu; });
  expect(FaultKind::Lowering, 1, "at model.layers.1.self_attn.gated:");
}

TEST_F(HostFaults, ALayerThatGetsAnothersEmbedding) {
  use("gemma4");
  at_steps<WriteValue>([](std::vector<WriteValue*>& steps) { steps[3]->node = steps[2]->node; });
  expect(FaultKind::Lowering, 2, "at model.layers.2.own_embedding:");
}

TEST_F(HostFaults, ALayerScalarThatIsATenthOff) {
  use("gemma4");
  at_each("1.layer_scalar (multiply)", [](StaticGraph& own, StaticNode& product) {
    for (float& factor : own.tensors[product.inputs[1]].constant) factor *= 1.1F;
  });
  expect(FaultKind::Lowering, 1, "at model.layers.1.layer_scalar:");
}

TEST_F(HostFaults, ImageRowsThatAreAddedToTheWrongLayer) {
  use("../vision/qwen3_vl");
  at_steps<WriteValue>([](std::vector<WriteValue*>& steps) { std::swap(steps[1]->node, steps[2]->node); });
  expect(FaultKind::Lowering, 0, "at model.layers.0.deepstack:");
}

TEST_F(HostFaults, PlacesThatAreNotAdded) {
  use("../vision/qwen3_vl");
  component = Component::Vision;
  options.layout.patches = {128};
  Weight& places = graph().weights[graph().nodes[0].as<EmbedPatches>()->places];
  places = float_weight(places.name, Matrix(places.rows, places.columns));
  EXPECT_TRUE(expect(FaultKind::Weights, -1, "patch_embed").in_tower);
}

}  // namespace
}  // namespace hexlm::test
