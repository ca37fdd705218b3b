// A build in Qwen3-4B's sizes, as hollow binaries, against the stand-in's rules.
#include <fstream>
#include <nlohmann/json.hpp>

#include "compiler/lower.hpp"
#include "compiler/phone_memory.hpp"
#include "models/families.hpp"
#include "npu/qnn/hexagon.hpp"
#include "support/large_config.hpp"
#include "support/models.hpp"
#include "toolchain/compile.hpp"

namespace hexlm::test {
namespace {

struct LargeBuild {
  LargeBuild() {
    planned = forecast(qwen3_4b_config(), {.soc = "SM8850", .layout = {.compiler_bytes = 8'000'000'000}});
    Graph& graph = planned.outline;
    for (Weight& weight : graph.weights) {
      if (weight.rows == 1) weight = float_weight(weight.name, noise(1, weight.columns, 1));
    }
    for (Node& node : graph.nodes) {
      node.range = {-1, 1};
      if (auto* attention = std::get_if<Attention>(&node.op)) {
        attention->keys = attention->values = std::vector(attention->kv_heads, node.range);
        attention->top_scores = std::vector(attention->heads, node.range);
      }
    }
    lowered = lower(graph, planned.plan);
  }

  Forecast planned;
  Lowered lowered;
};

class AddressSpaceTest : public ::testing::Test {
 protected:
  enum class CompiledFor { PlainMemory, Handles };

  void SetUp() override {
    if (!qnn::kHostCompiles) GTEST_SKIP() << "the stand-in needs Qualcomm's libraries for x86-64 Linux";
    real.emplace("STAND_IN_REAL", qnn_folder());
  }

  static const LargeBuild& build() {
    static const LargeBuild made;
    return made;
  }

  std::vector<fs::path> write_binaries(CompiledFor memory) const {
    std::vector<fs::path> files;
    for (int binary = 0; binary < program.binaries; ++binary) {
      std::string text = fmt::format("hollow {} {} {}\n", target.soc.id, target.soc.htp, static_cast<int>(memory));
      for (const Launch* launch : program.launches()) {
        if (launch->binary != binary) continue;
        text += fmt::format("{} {} {}\n", launch->graph, launch->inputs.size(), launch->outputs.size());
        for (const auto* side : {&launch->inputs, &launch->outputs}) {
          for (const auto& [id, rows] : *side) {
            const ProgramBuffer& buffer = program.buffers[id];
            text +=
                fmt::format("{} {} {} {}\n", buffer.name, buffer.encoding.bits, rows * buffer.planes(), buffer.columns);
          }
        }
      }
      write_file(files.emplace_back(folder / fmt::format("context{}.bin", binary)), text);
      fs::resize_file(files.back(), build().planned.plan.shards[binary].bytes);
    }
    return files;
  }

  void launch_all(Device& device, ProgramMemory& memory) const {
    for (const Launch* launch : program.launches()) {
      Ports ports;
      for (const Binding& input : launch->inputs) ports.inputs.push_back(memory.port(input));
      for (const Binding& output : launch->outputs) ports.outputs.push_back(memory.port(output));
      device.execute(launch->graph, ports, Reporter::silent());
    }
  }

  /// Of each binary that was loaded.
  std::vector<int> domains() const {
    std::vector<int> found;
    std::ifstream lines(folder / "calls");
    for (std::string word; lines >> word;) {
      if (word == "placed") lines >> found.emplace_back();
    }
    return found;
  }

  TempDir folder;
  const Program& program = build().lowered.program;
  qnn::Target target{HEXLM_STAND_IN, find_soc("SM8850")};
  ScopedEnvironment log{"STAND_IN_LOG", folder / "calls"};
  std::optional<ScopedEnvironment> real;
};

TEST_F(AddressSpaceTest, LoadingAllAndRegisteringAfterwardsFails) {
  const qnn::Backend backend(target);
  std::deque<qnn::Context> contexts;
  for (const fs::path& file : write_binaries(CompiledFor::PlainMemory))
    contexts.emplace_back(backend, qnn::Binary(backend, map_file(file)));
  qnn::SharedMemory shared(backend);
  Program ungrouped = program;  // so that an allocation holds buffers of any binaries
  ungrouped.binaries = 0;
  const ProgramMemory memory(ungrouped, program.context, std::bind_front(&qnn::SharedMemory::allocate, &shared));
  const auto register_all = [&] {
    for (int binary = 0; binary < program.binaries; ++binary) {
      for (const BufferId id : program.buffers_of(binary))
        shared.share(memory.whole(id), memory[id], contexts[binary].handle());
    }
  };
  EXPECT_THAT(error_of(register_all), HasSubstr("memRegister failed with 8003"));
}

TEST_F(AddressSpaceTest, EveryGraphRunsInTheDomainThatWasPlanned) {
  qnn::Hexagon device(target, program, program.context, write_binaries(CompiledFor::Handles), Reporter::silent());
  const std::shared_ptr<ProgramMemory> memory = device.provide(program, program.context);
  launch_all(device, *memory);
  const std::vector<Domain>& planned = build().planned.domains;
  ASSERT_EQ(planned.size(), 2);
  const std::vector<int> found = domains();
  ASSERT_EQ(found.size(), program.binaries);
  for (int binary = 0; binary < program.binaries; ++binary) {
    EXPECT_THAT(planned.at(found[binary]).binaries, ::testing::Contains(binary));
    const double own_bytes = static_cast<double>(build().planned.plan.shards[binary].buffer_bytes);
    EXPECT_NEAR(static_cast<double>(memory->mapped_bytes(binary)), own_bytes, 15e6);  // with the masks and streams
  }
}

TEST_F(AddressSpaceTest, AnEarlierReleasesBinariesLoadToo) {
  qnn::Hexagon device(target, program, program.context, write_binaries(CompiledFor::PlainMemory), Reporter::silent());
  launch_all(device, *device.provide(program, program.context));
  EXPECT_EQ(std::ranges::max(domains()), 1);
}

TEST_F(AddressSpaceTest, APhoneOfOneDomainIsRefusedWithTheCause) {
  const ScopedEnvironment one("STAND_IN_DOMAINS", "1");
  const std::vector<fs::path> files = write_binaries(CompiledFor::Handles);
  EXPECT_THAT(error_of([&] { const qnn::Hexagon device(target, program, program.context, files, Reporter::silent()); }),
              HasSubstr("the NPU has no room for this build"));
}

TEST_F(AddressSpaceTest, ASequenceTooManyIsRefusedAndTheOthersGoOn) {
  qnn::Hexagon device(target, program, program.context, write_binaries(CompiledFor::Handles), Reporter::silent());
  std::shared_ptr<ProgramMemory> first = device.provide(program, program.context);
  EXPECT_THAT(error_of([&] { device.provide(program, program.context); }), HasSubstr("no room for another KV cache"));
  launch_all(device, *first);
  first.reset();
  const std::array shorter = {device.provide(program, 1024), device.provide(program, 256)};
  EXPECT_EQ(shorter[0]->length(), 1024);
}

}  // namespace
}  // namespace hexlm::test
