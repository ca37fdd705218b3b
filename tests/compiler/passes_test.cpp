#include "base/sketch.hpp"
#include "compiler/lower.hpp"
#include "npu/emulator.hpp"
#include "npu/runner.hpp"
#include "support/stateful.hpp"

namespace hexlm::test {
namespace {

/// On a model that gives each pass something to do.
class LoweringPasses : public ::testing::Test {
 protected:
  LoweringPasses() {
    for (Node& node : graph.nodes) {
      if (node.is<Gated>()) node.op = Gated{Nonlinearity::Gelu};
    }
    round_to_nearest(graph, Recipe::named("w4a16").formats(graph), shared_pool(), Reporter::silent());
    calibrate_ranges(graph, {Window::of_text(random_tokens(96, 1))}, shared_pool(), Reporter::silent());
    plan = make_plan(graph, {.context = 32, .chunk = 8});
    plan.as_int8 = {std::ranges::find(graph.nodes, "model.layers.0.attn.q_proj", &Node::name)->as<Linear>()->weight};
  }

  std::vector<float> logits_of(const std::vector<StaticGraph>& graphs) const {
    const auto model = make_program_model("emulator", graph, schedule(graph, plan, graphs),
                                          std::make_shared<Emulator>(graphs, graph.weights, shared_pool()));
    const auto sequence = model->start(32);
    sequence->forward({random_tokens(11, 2)});
    const std::span logits = sequence->forward({Tokens{5}});
    return {logits.begin(), logits.end()};
  }

  /// The text appears with this pass, and the logits move by no more than that share.
  void expect(LoweringPass pass, const std::string& text, double moved = 0) const {
    const Lowered before = lower(graph, plan, static_cast<LoweringPass>(static_cast<int>(pass) - 1));
    const Lowered after = lower(graph, plan, pass);
    EXPECT_THAT(format_lowered(before, graph.weights), ::testing::Not(HasSubstr(text)));
    EXPECT_THAT(format_lowered(after, graph.weights), HasSubstr(text));
    EXPECT_LE(relative_distance(logits_of(after.graphs), logits_of(before.graphs)), moved);
  }

  Graph graph = stateful_model();
  Plan plan;
};

TEST_F(LoweringPasses, FloorGelu) { expect(LoweringPass::FloorGelu, "# model.layers.1.mlp:floored", 0.005); }
TEST_F(LoweringPasses, PadInputs) { expect(LoweringPass::PadInputs, "# model.layers.1.mlp.down_proj:padded"); }
TEST_F(LoweringPasses, ExposeWhatIsAdded) { expect(LoweringPass::Expose, "the output added_"); }
TEST_F(LoweringPasses, ExposeInnerTensors) { expect(LoweringPass::Expose, "the output inner_1_"); }
TEST_F(LoweringPasses, Int8) { expect(LoweringPass::Int8, "lpbq16[64, 64] as int8"); }
TEST_F(LoweringPasses, Schedule) { expect(LoweringPass::Schedule, "head 1: take_rows, launch head1, logits"); }

}  // namespace
}  // namespace hexlm::test
