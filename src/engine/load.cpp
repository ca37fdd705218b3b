#include "engine/load.hpp"

#include "backend/hybrid.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/hexagon.hpp"
#include "npu/qnn/isolated.hpp"
#include "npu/qnn/locate.hpp"

namespace hexlm {
namespace {

const Soc& own_soc(const LoadOptions& options) {
  const int id = qnn::detect_soc_id(qnn::locate(options.qnn_folder));
  if (const Soc* soc = soc_with_id(id)) return *soc;
  throw Error("this device's SoC, number {} to QNN, is not one that hexlm compiles for", id);
}

std::unique_ptr<Model> load_emulator(const Package& package, const LoadOptions& options, ThreadPool& pool) {
  const Soc& soc = choose_soc(package, options);
  Graph graph = package.graph();
  Program program = package.build(soc, graph).program;
  auto emulator = std::make_shared<Emulator>(package.static_graphs(soc, graph), graph.weights, pool);
  return make_program_model("emulator", std::move(graph), std::move(program), std::move(emulator), options.npu_profile);
}

std::vector<fs::path> binaries_of(const Package& package, const Soc& soc, const Program& program) {
  std::vector<fs::path> files;
  while (std::ssize(files) < program.binaries) files.push_back(package.file(binary_file(soc.name, files.size())));
  return files;
}

std::unique_ptr<Model> load_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  const Soc& soc = choose_soc(package, options);
  const qnn::Target target{qnn::locate(options.qnn_folder), soc};
  Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  NpuBuild build = package.build(soc, graph);
  std::shared_ptr<Device> device;
  if (npu_is_simulated()) {
    const ContextLoader load = simulator_for(package, build, target, reporter);
    std::vector<std::shared_ptr<Device>> contexts;
    while (std::ssize(contexts) < build.program.binaries) contexts.push_back(load(static_cast<int>(contexts.size())));
    device = join_devices(build.program, contexts);
  } else {
    // An older QNN may not even read what a binary says of itself.
    qnn::check_can_load(qnn::Backend(target).version(), build.qnn_version);
    device = std::make_shared<qnn::Hexagon>(target, binaries_of(package, soc, build.program), reporter);
  }
  return make_program_model("npu", std::move(graph), std::move(build.program), std::move(device), options.npu_profile);
}

/// Null, with a note that says why, if this device cannot use an NPU build of the package.
std::unique_ptr<Model> try_own_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  if (package.socs().empty()) return nullptr;
  if (npu_is_simulated()) {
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

bool npu_is_simulated() { return qnn::kHostCompiles && !qnn::has_dsp_driver(); }

ContextLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                            Reporter& reporter) {
  reporter.note(fmt::format("running on Qualcomm's simulator of {}, at seconds a token", target.soc.name));
  const std::vector<fs::path> binaries = binaries_of(package, target.soc, build.program);
  if (build.loads_on_pc()) {
    return [=, &reporter](int context) {
      return std::make_shared<qnn::IsolatedContext>(target, binaries.at(context), reporter);
    };
  }
  reporter.note(
      "a PC cannot load binaries with shared weights or experts, so the graphs are compiled again from the package");
  const Graph graph = package.graph();
  return [target, weights = graph.weights, graphs = package.static_graphs(target.soc, graph), &reporter](int context) {
    return std::make_shared<qnn::IsolatedContext>(target, graphs_in(graphs, context), weights, true, reporter);
  };
}

const Soc& choose_soc(const Package& package, const LoadOptions& options) {
  const std::vector<const Soc*> built = package.socs();
  const Soc* wanted = options.soc.empty() ? nullptr : &find_soc(options.soc);
  if (!npu_is_simulated() && options.backend != BackendChoice::Emulator) wanted = &own_soc(options);
  if (wanted == nullptr && !built.empty()) return *built.front();
  if (wanted != nullptr && std::ranges::count(built, wanted) > 0) return *wanted;
  std::vector<std::string> names;
  names.reserve(built.size());
  for (const Soc* soc : built) names.emplace_back(soc->name);
  throw Error("{} was not compiled for {}{}", package.folder().string(), wanted == nullptr ? "any NPU" : wanted->name,
              names.empty() ? "" : ", only for " + format_list(names))
      .with_hint("hexlm compile {} --soc {}", package.folder().string(), wanted == nullptr ? "SOC" : wanted->name);
}

std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter) {
  if (options.backend == BackendChoice::Emulator) return load_emulator(package, options, pool);
  if (options.backend == BackendChoice::Npu) return load_npu(package, options, reporter);
  if (options.backend == BackendChoice::Hybrid) {
    return make_hybrid_model(load_npu(package, options, reporter), make_cpu_model(package.graph(), pool, options.cpu));
  }
  if (options.backend == BackendChoice::Auto) {
    if (auto model = try_own_npu(package, options, reporter)) return model;
  }
  return make_cpu_model(package.graph(), pool, options.cpu);
}

}  // namespace hexlm
