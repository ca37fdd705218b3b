// Faults that only a device has. The emulator plays that device, against the simulator's answers.
// HEXLM_PROBED_PACKAGE may name a compiled package of a real model to take the tiny one's place: see tests/full.
#include <random>

#include "npu/emulator.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"
#include "verify/gates/probe_noise.hpp"

namespace hexlm::test {
namespace {

struct ProbedBuild {
  static Package compiled(const fs::path& folder) {
    if (const auto given = environment("HEXLM_PROBED_PACKAGE")) return Package(*given);
    Source source({.model = data_path("models/llama")}, Reporter::silent());
    compile(source,
            {.soc = "SM8650",
             .output = folder,
             .qnn_folder = qnn_folder(),
             .quantize = {.allow_incoherent = true},
             .layout = {.context = 128, .chunk = 16, .shorter_contexts = {{32}}},
             .estimates = false},
            shared_pool(), Reporter::silent());
    return Package(folder);
  }

  TempDir folder;
  Package package = compiled(folder / "package");
  const Soc& soc = *package.socs().front();
  Graph graph = package.graph();
  Lowered lowered = {package.build(soc, graph).program, package.static_graphs(soc, graph)};
  Probes probes = read_probes(package, soc, graph, lowered.program);
};

/// It takes the first, a middle and the last layer by turns.
class ProbeTest : public ::testing::TestWithParam<double> {
 protected:
  void SetUp() override {
    if (!qnn::kHostCompiles) GTEST_SKIP() << "Qualcomm's compiler runs only on x86-64 Linux";
    static const ProbedBuild made;
    graph = made.graph;
    lowered = made.lowered;
    probes = &made.probes;
    layer = static_cast<int>(GetParam() * (graph.layers() - 1));
  }

  struct Spoiler final : DeviceWrapper {
    using DeviceWrapper::DeviceWrapper;

    void announce(const Chunk& chunk, int most_past) override {
      DeviceWrapper::announce(chunk, most_past);
      past = chunk.past;
    }

    /// The host's own memory stays as it is.
    void execute(std::string_view name, const Ports& ports, Reporter& reporter) override {
      Ports seen = ports;
      std::vector<std::vector<std::byte>> copies;
      for (Port& port : seen.inputs) {
        port.bytes = copies.emplace_back(port.bytes.begin(), port.bytes.end());
        if (spoil) spoil(name, port, past);
      }
      DeviceWrapper::execute(name, seen, reporter);
    }

    std::function<void(std::string_view graph, const Port& input, int past)> spoil;
    int past = 0;
  };

  ProbeResult replay(const Probes& replayed, uint32_t seed = 100) {
    const auto device = std::make_shared<Spoiler>(make_shaken_emulator(graph, lowered, seed, shared_pool()));
    device->spoil = spoil_input;
    return replay_probes(replayed, graph, lowered.program, device, Reporter::silent(), ProbeLimits::of(graph));
  }

  void expect_refusal(const Probes& replayed, const ::testing::Matcher<int>& is_its_layer,
                      const std::string& words = "") {
    try {
      ADD_FAILURE() << "it passed, at " << replay(replayed).share_of_limit << " of a limit";
    } catch (const FaultFound& found) {
      EXPECT_THAT(found.fault().layer.value_or(-1), is_its_layer) << found.what();
      EXPECT_THAT(found.what(), HasSubstr(words));
    }
  }

  std::string name_of(std::string_view part) const { return fmt::format("model.layers.{}.{}", layer, part); }

  void edit(std::string_view part, const std::function<void(IntegerMatrix&)>& change) {
    Weight& weight = *std::ranges::find(graph.weights, name_of(part) + ".weight", &Weight::name);
    IntegerMatrix integers = unpack_weight(weight);
    change(integers);
    weight = pack_weight(weight.name, integers);
  }

  const ProgramBuffer& buffer_of(const Port& port) const {
    return *std::ranges::find(lowered.program.buffers, port.name, &ProgramBuffer::name);
  }

  Graph graph;
  Lowered lowered;
  const Probes* probes = nullptr;
  int layer = 0;
  decltype(Spoiler::spoil) spoil_input;
};

TEST_P(ProbeTest, OtherRoundingPasses) {
  const ProbeResult result = replay(*probes, 100 + layer);
  EXPECT_GT(result.share_of_limit, 0);
  EXPECT_LT(result.share_of_limit, 0.8);
}

TEST_P(ProbeTest, AGainThatIsATenthOff) {
  for (const char* norm : {"input_layernorm", "post_attention_layernorm"}) {
    const Lowered sound = lowered;
    for (StaticGraph& own : lowered.graphs) {
      for (const StaticNode& node : own.nodes) {
        if (node.op != HtpOp::RmsNorm || own.origins[node.origin].name != name_of(norm)) continue;
        for (float& gain : own.tensors[node.inputs[1]].constant) gain *= 0.9F;
      }
    }
    expect_refusal(probes->quick(), layer);
    lowered = sound;
  }
}

TEST_P(ProbeTest, TwoHeadsSwapped) {
  const int width = graph.nodes[graph.attention_nodes().front()].as<Attention>()->head_dim;
  edit("self_attn.o_proj", [&](IntegerMatrix& matrix) {
    const auto swap_heads = [&](auto& values) {
      const size_t in_row = values.size() / matrix.rows;
      const size_t each = in_row * width / matrix.columns;
      for (auto row = values.begin(); row != values.end(); row += in_row) std::swap_ranges(row, row + each, row + each);
    };
    swap_heads(matrix.values);
    swap_heads(matrix.block_scales);
  });
  expect_refusal(probes->quick(), layer);
}

TEST_P(ProbeTest, ACacheWhoseNewestRowIsStale) {
  spoil_input = [&](std::string_view /*graph*/, const Port& port, int past) {
    const bool is_cache = port.name == fmt::format("keys_{}", layer) || port.name == fmt::format("values_{}", layer);
    if (!is_cache || past < 2) return;
    const ProgramBuffer& ring = buffer_of(port);
    for (int plane = 0; plane < ring.planes(); ++plane) {
      ring.encoding.encode(std::vector<float>(ring.columns),
                           &plane_in(port.bytes, plane, ring.planes())[(past - 1) * ring.row_bytes()]);
    }
  };
  expect_refusal(probes->quick(), layer);
}

TEST_P(ProbeTest, AMaskThatIsIgnoredPastSomeLength) {
  const int shortest = lowered.program.length_for(1);
  const int length = shortest + static_cast<int>(GetParam() * 0.75 * (lowered.program.context - shortest));
  for (const std::string kind : {"decode", "prefill"}) {
    spoil_input = [&](std::string_view name, const Port& port, int /*past*/) {
      if (!name.starts_with(kind) || !port.name.starts_with("mask")) return;
      const ProgramBuffer& mask = buffer_of(port);
      const std::vector<float> open(std::max(0, mask.columns - length));
      for (int row = 0; row < mask.rows && !open.empty(); ++row)
        mask.encoding.encode(open, &port.bytes[row * mask.row_bytes() + length * mask.encoding.bytes()]);
    };
    // All layers have the fault. The first ones of a trained model attend so evenly that a few more rows change little.
    expect_refusal(*probes, AllOf(::testing::Ge(0), ::testing::Le(kind == "decode" ? 0 : graph.layers() / 10)), kind);
  }
}

TEST_P(ProbeTest, OneDamagedTileOfAWeight) {
  for (const char* part :
       {"self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}) {
    const std::vector<Weight> sound = graph.weights;
    edit(part, [&](IntegerMatrix& matrix) {
      std::minstd_rand random(layer + 1);
      const std::span tile = std::span(matrix.values)
                                 .subspan(size_t{KnownRows::kTile} * matrix.columns)
                                 .first(size_t{KnownRows::kTile} * matrix.columns);
      std::ranges::shuffle(tile, random);
    });
    SCOPED_TRACE(part);
    expect_refusal(probes->quick(), layer);
    graph.weights = sound;
  }
}

INSTANTIATE_TEST_SUITE_P(Depth, ProbeTest, ::testing::Values(0.0, 0.5, 1.0));

}  // namespace
}  // namespace hexlm::test
