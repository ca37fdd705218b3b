// The ills of large trained models, planted in a tiny one. It is sound, so it must not be refused.
#include <nlohmann/json.hpp>

#include "models/families.hpp"
#include "verify/gates/passages.hpp"
#include "verify/planted.hpp"

namespace hexlm::test {
namespace {

class OutlierTest : public FaultTest, public ::testing::WithParamInterface<float> {
 protected:
  /// As in SmolLM2-1.7B, the first token has one huge channel in the stream. The norms all but ignore that channel, so
  /// the token's MLPs are nearly silent, while one neuron of the other tokens sets their range.
  void SetUp() override {
    FaultTest::SetUp();
    if (IsSkipped()) return;
    const float loudness = GetParam();
    use("llama3");
    const Token first = probe_script(model->codec, lowered_with(graph(), options.layout).program)[0].tokens[0];
    model->graph = with_wide_mlps();
    model->reference.reset();
    change(graph().weights[graph().embedding_table()], [&](Matrix& table) { table.row(first)[0] = 100; });
    for (const std::string layer : {"0.", "1."}) {
      change(weight(layer + "post_attention_layernorm"), [](Matrix& gain) { gain.values[0] = 0.05F; });
      change(weight(layer + "mlp.up_proj"), [&](Matrix& up) {
        for (float& value : up.row(0)) value *= loudness;
        up.row(0)[0] = 0;
      });
      change(weight(layer + "mlp.down_proj"), [](Matrix& down) {
        for (int row = 0; row < down.rows; ++row) down.row(row)[0] = 0;
      });
    }
    round_to_nearest(graph(), Recipe::named("w4a16").formats(graph()), shared_pool(), Reporter::silent());
    Tokens text = random_tokens(200, 1);
    text[0] = first;
    calibrate_ranges(graph(), {Window::of_text(text)}, shared_pool(), Reporter::silent());
  }

  /// As wide as that model's: how much the roundings of a row add up to goes with its width.
  static Graph with_wide_mlps() {
    Json config = Json::parse(read_file(data_path("models/llama3/config.json")));
    config["intermediate_size"] = 8192;
    Graph wide = describe_model(Config::parse(config.dump(), "config")).graph;
    const Graph tiny = tiny_model("llama3");
    for (size_t id = 0; id < wide.weights.size(); ++id) {
      Weight& own = wide.weights[id];
      Matrix values(own.rows, own.columns);
      values.values = random_floats(values.values.size(), id, 1 / std::sqrt(static_cast<float>(own.columns)));
      own = own.name.find(".mlp.") == std::string::npos ? tiny.weights[id] : float_weight(own.name, values);
    }
    return wide;
  }

  static void change(Weight& changed, const std::function<void(Matrix&)>& how) {
    Matrix values = changed.to_matrix();
    how(values);
    changed = float_weight(changed.name, values);
  }

  /// Undoes what the lowering does for such rows.
  static void hide_inner_tensors(Lowered& lowered) {
    const auto is_inner = [](const std::string& name) { return name.starts_with("inner_"); };
    for (StaticGraph& own : lowered.graphs) {
      for (StaticTensor& tensor : own.tensors) {
        if (is_inner(tensor.name)) tensor.role = Role::Internal;
      }
    }
    const auto holds_inner = [&](const Binding& output) {
      return is_inner(lowered.program.buffers[output.buffer].name);
    };
    for (Schedule& schedule : lowered.program.schedules) {
      for (Step& step : schedule.steps) {
        if (auto* launch = std::get_if<Launch>(&step)) std::erase_if(launch->outputs, holds_inner);
      }
    }
  }
};

TEST_P(OutlierTest, AQuietFirstTokenIsVerifiedWithRoomToSpare) {
  const Report report = verify();
  ASSERT_TRUE(report.verified()) << report.fault->message();
  EXPECT_LT(report.worst_layer_error(), kMostLayerError / 2);
}

TEST_P(OutlierTest, WithoutTheInnerTensorsItFailsAndQualcommIsNotBlamed) {
  pass = hide_inner_tensors;
  const std::optional<Fault> fault = verify().fault;
  ASSERT_TRUE(fault);
  EXPECT_EQ(name_of(fault->kind), "coarse_range");
  EXPECT_THAT(fault->message(), AllOf(HasSubstr("mlp.down_proj (conv) (limit 5%)"), HasSubstr("steps")));
}

TEST_P(OutlierTest, ARealFaultBesideItIsStillFoundAtItsOp) {
  in_qnn("scale", whole("1.mlp.down_proj"));
  expect(FaultKind::Compiler, 1, "at model.layers.1.mlp.down_proj (conv)");
}

INSTANTIATE_TEST_SUITE_P(Loudness, OutlierTest, ::testing::Values(30, 100));

}  // namespace
}  // namespace hexlm::test
