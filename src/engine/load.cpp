#include "engine/load.hpp"

#include "base/error.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/isolated.hpp"
#include "npu/qnn/locate.hpp"
#include "npu/runner.hpp"

namespace hexlm {
namespace {

const Soc& own_soc(const LoadOptions& options) {
  const int id = qnn::detect_soc_id(qnn::locate(options.qnn_folder));
  if (const Soc* soc = soc_with_id(id)) return *soc;
  throw Error("this device's SoC, number {} to QNN, is not one that hexlm compiles for", id);
}

std::unique_ptr<Model> load_emulator(const Package& package, const Soc& soc, ThreadPool& pool) {
  Graph graph = package.graph();
  Program program = package.build(soc, graph).program;
  Devices devices(program.binaries, std::make_shared<Emulator>(package.static_graphs(soc, graph), graph.weights, pool));
  return make_program_model("emulator", std::move(graph), std::move(program), std::move(devices));
}

std::unique_ptr<Model> load_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  const Soc& soc = choose_soc(package, options);
  const qnn::Target target{qnn::locate(options.qnn_folder), soc};
  Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  NpuBuild build = package.build(soc, graph);
  const bool rebuilds = qnn::kHostCompiles && build.shared_weights;
  std::vector<StaticGraph> graphs;
  if (qnn::kHostCompiles)
    reporter.note(fmt::format("running on Qualcomm's simulator of {}, at seconds a token", soc.name));
  if (rebuilds) {
    reporter.note(
        "a PC cannot load binaries whose graphs share weights, so the graphs are compiled again from the package");
    graph = package.graph();
    graphs = package.static_graphs(soc, graph);
  }
  Devices devices;
  for (int context = 0; context < build.program.binaries; ++context) {
    const fs::path binary = package.file(binary_file(soc.name, context));
    if (rebuilds) {
      devices.push_back(std::make_shared<qnn::IsolatedContext>(target, graphs, context, graph.weights, true, reporter));
    } else if (qnn::kHostCompiles) {
      devices.push_back(std::make_shared<qnn::IsolatedContext>(target, binary, reporter));
    } else {
      devices.push_back(std::make_shared<qnn::Context>(target, map_file(binary)));
    }
  }
  return make_program_model("npu", std::move(graph), std::move(build.program), std::move(devices));
}

/// Null, with a note that says why, if this device cannot use an NPU build of the package.
std::unique_ptr<Model> try_own_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  if (package.socs().empty()) return nullptr;
  if (qnn::kHostCompiles) {
    reporter.note("using the CPU, since this machine has no Hexagon NPU; --backend npu runs Qualcomm's simulator");
    return nullptr;
  }
  try {
    return load_npu(package, options, reporter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    reporter.note(fmt::format("using the CPU, since the NPU is not available: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

const Soc& choose_soc(const Package& package, const LoadOptions& options) {
  const std::vector<const Soc*> built = package.socs();
  const Soc* wanted = options.soc.empty() ? nullptr : &find_soc(options.soc);
  if (!qnn::kHostCompiles && options.backend != BackendChoice::Emulator) wanted = &own_soc(options);
  if (wanted == nullptr && !built.empty()) return *built.front();
  if (wanted != nullptr && std::ranges::count(built, wanted) > 0) return *wanted;
  throw Error("{} was not compiled for {}", package.folder().string(), wanted == nullptr ? "any NPU" : wanted->name)
      .with_hint("hexlm compile {} --soc {}", package.folder().string(), wanted == nullptr ? "SOC" : wanted->name);
}

std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter) {
  if (options.backend == BackendChoice::Emulator) return load_emulator(package, choose_soc(package, options), pool);
  if (options.backend == BackendChoice::Npu) return load_npu(package, options, reporter);
  if (options.backend == BackendChoice::Auto) {
    if (auto model = try_own_npu(package, options, reporter)) return model;
  }
  return make_cpu_model(package.graph(), pool, options.cpu);
}

}  // namespace hexlm
