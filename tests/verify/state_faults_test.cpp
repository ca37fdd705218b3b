// A graph with every kind of input, output and state, through Qualcomm's compiler and simulator.
#include "support/stateful.hpp"
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class StateFaults : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    if (IsSkipped()) return;
    model->graph = stateful_quantized();
    model->reference.reset();
    options.layout.draft = 4;
  }

  /// In every schedule.
  template <class Kind>
  void at_steps(const std::function<void(Kind&)>& change) {
    pass = [=](Lowered& lowered) {
      for (Schedule& schedule : lowered.program.schedules) {
        for (Step& step : schedule.steps) {
          if (auto* known = std::get_if<Kind>(&step)) change(*known);
        }
      }
    };
  }
};

TEST_F(StateFaults, TheSoundGraphIsVerifiedInOneBinaryAndInOneForEachLayer) {
  for (const int64_t shard_bytes : {options.layout.shard_bytes, int64_t{1}}) {
    options.layout.shard_bytes = shard_bytes;
    const Report report = verify();
    EXPECT_TRUE(report.verified()) << (report.fault ? report.fault->message() : "");
    EXPECT_LT(report.worst_layer_error(), kMostLayerError / 4);
  }
}

TEST_F(StateFaults, AWindowThatIsOneRowTooLong) {
  at_steps<WriteMask>([](WriteMask& mask) { mask.window += mask.window > 0 ? 1 : 0; });
  expect(FaultKind::Lowering, 0, "model.layers.0.attn");
}

TEST_F(StateFaults, LastRowsThatTheHostNeverHandsOver) {
  pass = [](Lowered& lowered) {
    std::erase_if(lowered.program.schedules[1].steps,
                  [](const Step& step) { return std::holds_alternative<WriteLastRows>(step); });
  };
  expect(FaultKind::Lowering, 0, "at model.layers.0.conv:");
}

TEST_F(StateFaults, LastRowsThatDecodeNeverKeeps) {
  pass = [](Lowered& lowered) { lowered.program.schedules[1].steps.pop_back(); };
  expect(FaultKind::KvCache, 2, "last_rows_4 holds in row");
}

TEST_F(StateFaults, ATapOnTheWrongRow) {
  at_each("0.conv:rows1 (pick)", [](StaticGraph& /*graph*/, StaticNode& pick) { pick.first = 0; });
  expect(FaultKind::Lowering, 0, "at model.layers.0.conv:");
}

TEST_F(StateFaults, AHeadThatTakesItsRowsFromAnotherLayer) {
  pass = [](Lowered& lowered) {
    Program& program = lowered.program;
    for (Schedule& head : program.heads) {
      TakeRows& side = std::get<TakeRows>(head.steps[0]);
      side.from = std::get<TakeRows>(head.steps[1]).from;
      program.buffers[side.to].encoding = program.buffers[side.from].encoding;
    }
  };
  expect(FaultKind::Lowering, 3, "the stream into model.side.rows");
}

using GatedConvolution = FaultTest;

TEST_F(GatedConvolution, AProductThatHasBecomeASum) {
  use("lfm2");
  at_each("2.conv.gated_output (multiply)",
          [](StaticGraph& /*graph*/, StaticNode& product) { product.op = HtpOp::Add; });
  expect(FaultKind::Lowering, 2, "at model.layers.2.conv.gated_output:");
}

}  // namespace
}  // namespace hexlm::test
