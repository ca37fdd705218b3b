#include "verify/gates/simulation.hpp"

#include <cstring>
#include <set>

#include "backend/logits.hpp"
#include "compiler/writer.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/isolated.hpp"
#include "npu/runner.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"
#include "verify/gates/passages.hpp"

namespace hexlm::test {
namespace {

/// Qualcomm's compiler gets `compiled` and `weights`, which a test may spoil; the emulator gets the sound ones.
class SimulationTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!qnn::kHostCompiles) GTEST_SKIP() << "Qualcomm's compiler runs only on x86-64 Linux";
  }

  void prepare(Graph model, const LayoutOptions& options = {.context = 32, .chunk = 8}) {
    graph = std::move(model);
    lowered = lowered_with(graph, options);
    compiled = lowered.graphs;
    weights = graph.weights;
  }

  std::shared_ptr<Device> simulator(int context) {
    return std::make_shared<qnn::IsolatedContext>(qnn::Target{qnn_folder(), find_soc("SM8650")},
                                                  graphs_in(compiled, context), weights, true, Reporter::silent());
  }

  std::shared_ptr<Device> emulator() {
    return std::make_shared<Emulator>(lowered.graphs, graph.weights, shared_pool());
  }

  std::unique_ptr<Model> model_on(std::shared_ptr<Device> device) {
    return make_program_model("test", graph, lowered.program, std::move(device));
  }

  /// The layer that fails first, if any does.
  std::set<int> failing_layers() {
    const TextCodec codec = TextCodec::load(data_path("models/llama"));
    const Program& program = lowered.program;
    const auto sampler = std::make_shared<LaunchSampler>(emulator());
    Recording::make(*model_on(sampler), context_script(codec, program, program.context), Reporter::silent());
    const qnn::Target target{qnn_folder(), find_soc("SM8650")};
    const Simulation simulation{
        graph, lowered, target, weights, probe_script(codec, program), longest_graphs({}, program)};
    const Samples samples = sampler->take();
    std::vector<Trace> traces(program.binaries);
    try {
      for (int binary = 0; binary < program.binaries; ++binary) {
        const std::shared_ptr<Device> device = simulator(binary);
        std::vector<LayerError> errors = simulation.check_script(binary, *device, traces, Reporter::silent());
        simulation.check_samples(binary, *device, samples, errors, Reporter::silent());
        for (const StaticGraph& own : graphs_in(compiled, binary))
          EXPECT_GT(std::ranges::count(errors, own.name, &LayerError::graph), 0);
      }
    } catch (const FaultFound& found) {
      return {found.fault().layer.value_or(-1)};
    }
    answers = simulation.answers(traces, Reporter::silent()).logits;
    return {};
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
                     {"w4a16", WeightFormat::Lpbq32, {{"v_proj", WeightFormat::Int8}, {"mlp", WeightFormat::Lpbq16}}}),
      {.context = 32, .chunk = 8, .shard_bytes = 1});
  EXPECT_EQ(lowered.program.binaries, 3);
  EXPECT_THAT(failing_layers(), ElementsAre());
  EXPECT_LT(answers.compare(*model_on(emulator()), Reporter::silent()).kl, 1e-3);
}

TEST_F(SimulationTest, LayerNormGeluAndAHugeBiasAgree) {
  Graph model = tiny_model("llama-linear");
  for (Node& node : model.nodes) {
    if (const auto* norm = node.as<RmsNorm>()) node.op = LayerNorm{norm->gain, norm->gain, norm->epsilon};
    if (node.is<Gated>()) node.op = Gated{Nonlinearity::Gelu};
  }
  Weight& bias = *std::ranges::find(model.weights, "model.layers.1.mlp.down_proj.bias", &Weight::name);
  Matrix values = bias.to_matrix();
  values.values[3] = 3000;
  bias = float_weight(bias.name, values);
  Weight& gate = *std::ranges::find(model.weights, "model.layers.0.mlp.gate_proj.bias", &Weight::name);
  Matrix shut = gate.to_matrix();
  std::fill(shut.values.begin() + 8, shut.values.end(), -200);  // where the HTP's own Gelu is not 0
  gate = float_weight(gate.name, shut);
  round_to_nearest(model, Recipe::named("w4a16").formats(model), shared_pool(), Reporter::silent());
  calibrate_ranges(model, {Window::of_text(random_tokens(32, 1))}, shared_pool(), Reporter::silent());
  prepare(model);
  EXPECT_EQ(std::ranges::count(compiled[0].tensors, "model.layers.1.mlp.down_proj:product", &StaticTensor::name), 1);
  EXPECT_THAT(failing_layers(), ElementsAre());
}

TEST_F(SimulationTest, AWrongSoftmaxInDecodeAloneIsFound) {
  prepare(tiny_quantized("llama"));
  for (StaticNode& node : compiled[1].nodes) {
    if (node.op == HtpOp::MaskedSoftmax && node.layer == 1) node.factor *= 2;
  }
  EXPECT_THAT(failing_layers(), ElementsAre(1));
}

TEST_F(SimulationTest, EachFormOfAttentionAgrees) {
  for (const AttentionForm form : {AttentionForm::Groups, AttentionForm::Whole}) {
    prepare(tiny_quantized("llama"), {.context = 32, .chunk = 8, .draft = 3, .attention = form});
    EXPECT_EQ(std::ranges::count(compiled[0].nodes,
                                 form == AttentionForm::Whole ? HtpOp::Softmax : HtpOp::MaskedSoftmax, &StaticNode::op),
              form == AttentionForm::Whole ? 2 : 4);
    EXPECT_THAT(failing_layers(), ElementsAre());
  }
}

TEST_F(SimulationTest, AFaultThatOnlyAFullCacheShowsIsFound) {
  prepare(tiny_quantized("llama"), {.context = 64, .chunk = 8, .shorter_contexts = {{16, 32}}});
  StaticGraph& spoiled = *std::ranges::find(compiled, "prefill32_0", &StaticGraph::name);
  std::ranges::find(spoiled.tensors, "values_1", &StaticTensor::name)->encoding.scale /= 2;
  EXPECT_THAT(failing_layers(), ElementsAre(1));
}

/// Notes the experts that are launched, and how near a router's second and third choices came, as a share of its range.
struct RouteWatcher final : Device {
  void execute(std::string_view name, const Ports& ports, Reporter& reporter) override {
    device->execute(name, ports, reporter);
    if (name.starts_with("expert")) experts.emplace_back(name);
    std::array<uint16_t, 4> logits = {};
    for (const Port& port : ports.outputs) {
      if (port.bytes.size() != sizeof(logits)) continue;
      std::memcpy(logits.data(), port.bytes.data(), sizeof(logits));
      std::ranges::sort(logits);
      least_gap = std::min(least_gap, (logits[2] - logits[1]) / 65536.0);
    }
  }

  std::shared_ptr<Device> device;
  std::vector<std::string> experts;
  double least_gap = 1;
};

TEST_F(SimulationTest, TheSimulatorPicksTheEmulatorsExperts) {
  prepare(tiny_quantized("phimoe"));
  const auto expected = std::make_shared<RouteWatcher>();
  const auto found = std::make_shared<RouteWatcher>();
  expected->device = emulator();
  found->device = simulator(0);
  const std::array models = {model_on(expected), model_on(found)};
  const std::array sequences = {models[0]->start(32), models[1]->start(32)};
  std::set<std::string> reached;
  int ties = 0;
  for (const Token token : random_tokens(32, 4)) {
    for (StateId id = 0; id < 2; ++id)
      sequences[1]->write_state(id, 0, sequences[0]->read_state(id, 0, sequences[0]->length()));
    const double kl = divergence(sequences[0]->forward({{&token, 1}}), sequences[1]->forward({{&token, 1}}));
    const bool is_tie = std::exchange(expected->least_gap, 1) < 1e-3;
    ties += is_tie ? 1 : 0;
    if (!is_tie) {
      EXPECT_EQ(found->experts, expected->experts);
      EXPECT_LT(kl, 1e-3);
    }
    EXPECT_EQ(std::exchange(expected->experts, {}).size(), 2 * 2);
    for (const std::string& name : std::exchange(found->experts, {})) reached.insert(name);
  }
  EXPECT_EQ(reached.size(), 8);
  EXPECT_LT(ties, 4);
}

TEST_F(SimulationTest, ASmallFaultIsFoundBesideACoarseStream) {
  Graph model = tiny_quantized("llama");
  for (Node& node : model.nodes) {
    if (node.is<Add>()) node.range = {-20000, 20000};  // as a first token's huge activations make it
  }
  prepare(model);
  EXPECT_THAT(failing_layers(), ElementsAre());
  Weight& weight = weight_named("model.layers.1.self_attn.o_proj.weight");
  IntegerMatrix integers = unpack_weight(weight);
  for (float& scale : integers.channel_scales) scale *= 0.9F;
  weight = pack_weight(weight.name, integers);
  EXPECT_THAT(failing_layers(), ElementsAre(1));
}

TEST_F(SimulationTest, TheEmulatorsSoftmaxDropsTheFaintRowsThatTheSimulatorDrops) {
  StaticGraph softmax{"softmax"};
  StaticWriter out(softmax);
  out.begin({"scores"}, 0);
  const TensorId scores = out.input({"scores", 4, 2048, Encoding::covering({-40, 15})});
  out.expose(out.emit("", {.op = HtpOp::Softmax, .inputs = {scores}, .factor = 1}, kUnitEncoding), "shares");
  std::vector<float> values = random_floats(4 * 2048, 1, 1.5);
  for (size_t row = 0; row < 4; ++row) values[row * 2048] = static_cast<float>(9 + row);
  const LaunchMemory memory(softmax);
  out[scores].encoding.encode(values, memory.ports().inputs[0].bytes.data());
  compiled = {softmax};
  simulator(0)->execute("softmax", memory.ports(), Reporter::silent());
  const Matrix found = load_steps(softmax.tensors.back(), memory.ports().outputs);
  emulate(softmax, {}, memory.ports().inputs, shared_pool(), [&](const StaticNode& /*node*/, Matrix& expected) {
    for (int row = 0; row < 4; ++row)
      EXPECT_LT(relative_distance(found.row(row).subspan(1), expected.row(row).subspan(1)), 0.02);
  });
}

TEST_F(SimulationTest, AFusedMaskGivesWhatAnAddedOneGives) {
  constexpr int kRows = 32;
  constexpr size_t kKeys = 1025;
  StaticGraph both{"both"};
  StaticWriter out(both);
  out.begin({"scores"}, 0);
  const Encoding encoding = Encoding::covering({-120, 45});
  const TensorId scores = out.input({"scores", kRows, kKeys, encoding});
  const TensorId mask = out.input({"mask", kRows, kKeys, Encoding::covering({-200, 0})});
  const TensorId sum = out.emit("sum", {HtpOp::Add, {scores, mask}}, encoding);
  const TensorId added = out.emit("", {.op = HtpOp::Softmax, .inputs = {sum}, .factor = 0.3F}, kUnitEncoding);
  const TensorId fused =
      out.emit("", {.op = HtpOp::MaskedSoftmax, .inputs = {scores, mask}, .factor = 0.3F}, kUnitEncoding);
  out.expose(added, "added");
  out.expose(fused, "fused");

  std::vector<float> hidden(kRows * kKeys);
  for (size_t row = 0; row < kRows; ++row) std::fill_n(&hidden[row * kKeys + 1 + row], 1020 - 30 * row, -200);
  const LaunchMemory memory(both);
  encoding.encode(random_floats(hidden.size(), 1, 6), memory.ports().inputs[scores].bytes.data());
  out[mask].encoding.encode(hidden, memory.ports().inputs[mask].bytes.data());
  compiled = {both};
  simulator(0)->execute("both", memory.ports(), Reporter::silent());
  const Matrix found = load_steps(out[fused], memory.ports().outputs);
  EXPECT_EQ(found.values, load_steps(out[added], memory.ports().outputs).values);
  emulate(both, {}, memory.ports().inputs, shared_pool(), [&](const StaticNode& node, Matrix& expected) {
    if (node.output != fused) return;
    EXPECT_LT(relative_distance(found.values, expected.values), 0.001);
  });
}

TEST_F(SimulationTest, TheEmulatorDropsTheLowByteOfAConvolutionsSumsAsTheHtpDoes) {
  constexpr int kChannels = 2048;  // so that some zero points' shares are ties
  constexpr int kInputs = 96;
  IntegerMatrix integers{.rows = kChannels, .columns = kInputs, .channel_scales = std::vector(kChannels, 0.01F)};
  for (const float value : random_floats(size_t{kChannels} * kInputs, 1, 25))
    integers.values.push_back(static_cast<int8_t>(value));
  weights = {pack_weight("weight", integers)};
  StaticGraph conv{"conv"};
  StaticWriter out(conv);
  out.begin({"product"}, 0);
  const TensorId x = out.input({"x", 8, kInputs, {16, 0.01F, 12345}});
  StaticNode node{.op = HtpOp::Conv, .inputs = {x}, .weight = 0};
  for (const float value : random_floats(kChannels, 2, 1000)) node.bias.push_back(static_cast<int32_t>(value));
  out.expose(out.emit("", node, {16, 0.0001F, 32768}, kChannels), "sums");
  const LaunchMemory memory(conv);
  out[x].encoding.encode(random_floats(size_t{8} * kInputs, 3, 0.04F), memory.ports().inputs[0].bytes.data());
  emulate_launch(conv, weights, memory.ports(), shared_pool(), Reporter::silent());
  const Matrix emulated = load_steps(conv.tensors.back(), memory.ports().outputs);
  EXPECT_GT(std::ranges::max(emulated.values), 1000);
  EXPECT_TRUE(std::ranges::all_of(emulated.values, [](float sum) { return std::fmod(sum, 256) == 0; }));
  for (const Soc& soc : known_socs()) {
    std::ranges::fill(memory.ports().outputs[0].bytes, std::byte{0});
    qnn::IsolatedContext({qnn_folder(), soc}, {&conv, 1}, weights, false, Reporter::silent())
        .execute("conv", memory.ports(), Reporter::silent());
    std::vector<float> found = load_steps(conv.tensors.back(), memory.ports().outputs).values;
    const bool rounds_bias_down = soc.htp == 69 || soc.htp == 85;  // the others round it towards zero
    for (size_t i = 0; rounds_bias_down && i < found.size(); ++i)
      found[i] += node.bias[i % kChannels] % 256 < 0 ? 256 : 0;
    EXPECT_TRUE(found == emulated.values) << soc.name;
  }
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
