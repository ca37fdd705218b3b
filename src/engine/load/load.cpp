#include "engine/load/load.hpp"

#include "backend/backend.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/isolated.hpp"

namespace hexlm {
namespace {

std::unique_ptr<Model> load_cpu(const Package& package, CpuOptions options, ThreadPool& pool) {
  if (options.kv_bits == 0) options.kv_bits = package.cpu_settings().kv_bits;
  return make_cpu_model(package.graph(), pool, options);
}

std::unique_ptr<Model> load_emulator(const Package& package, const LoadOptions& options, ThreadPool& pool) {
  const Soc& soc = choose_soc(package, options);
  Graph graph = package.graph();
  Program program = package.build(soc, graph).program;
  auto emulator = std::make_shared<Emulator>(package.static_graphs(soc, graph), graph.weights, pool);
  return make_program_model("emulator", std::move(graph), std::move(program), std::move(emulator), options.npu_profile,
                            &pool);
}

std::unique_ptr<Model> load_simulator(const Package& package, const LoadOptions& options, Reporter& reporter) {
  const Soc& soc = choose_soc(package, options);
  Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(soc, graph);
  const BinaryLoader load = simulator_for(package, build, {qnn::locate(options.qnn_folder), soc}, reporter);
  std::vector<std::shared_ptr<Device>> binaries;
  while (std::ssize(binaries) < build.program.binaries) binaries.push_back(load(static_cast<int>(binaries.size())));
  return make_program_model("npu", std::move(graph), build.program, join_devices(build.program, binaries),
                            options.npu_profile);
}

/// Says whether `auto` has needed the CPU's weights here, and lacked them.
LoadRecord fallback_record(const Package& package, const LoadOptions& options) {
  std::string key = "without the CPU";
  for (const auto& entry : package.manifest().files) key += entry.second.hash;
  return {options.cache_folder, key};
}

std::unique_ptr<Model> load_npu(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                Reporter& reporter) {
  return npu_is_simulated() ? load_simulator(package, options, reporter)
                            : load_local_npu(package, options, pool, reporter);
}

/// Null, with a note that says why, if this device cannot use an NPU build of the package.
std::unique_ptr<Model> try_local_npu(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                     Reporter& reporter) {
  if (package.socs().empty()) return nullptr;
  if (npu_is_simulated()) {
    reporter.note(fmt::format("using the CPU, since this machine has no Hexagon NPU{}",
                              package.manifest().in_deliveries ? "" : "; --backend npu runs Qualcomm's simulator"));
    return nullptr;
  }
  try {
    return load_npu(package, options, pool, reporter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    if (!package.has_part(kCpuPart)) {
      const std::vector<std::string> needed = parts_needed(package, options);
      if (needed[1] != kCpuPart && !package.has_part(needed[1]) && !package.is_withheld(needed[1])) throw;
      fallback_record(package, options).fail(error.what());
    }
    reporter.note(fmt::format("using the CPU, since the NPU is not available: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

BinaryLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                           Reporter& reporter) {
  Reporter& noted = package.component() == Component::Text ? reporter : Reporter::silent();
  noted.note(fmt::format("running on Qualcomm's simulator of {}, at seconds a token", target.soc.name));
  const std::vector<fs::path> files = package.binaries(target.soc, build.program);
  if (build.loads_on_pc()) {
    return [=, &reporter](int binary) {
      return std::make_shared<qnn::IsolatedContext>(target, files.at(binary), reporter);
    };
  }
  noted.note(
      "a PC cannot load binaries with shared weights or experts, so the graphs are compiled again from the package");
  const Graph graph = package.graph();
  return [target, weights = graph.weights, graphs = package.static_graphs(target.soc, graph), &reporter](int binary) {
    return std::make_shared<qnn::IsolatedContext>(target, graphs_in(graphs, binary), weights, true, reporter);
  };
}

std::vector<std::string> parts_needed(const Package& package, const LoadOptions& options) {
  if (options.needs_qnn()) {
    std::vector<std::string> names = {kCommonPart, std::string(choose_soc(package, options).name)};
    if (options.backend == BackendChoice::Hybrid) names.emplace_back(kCpuPart);
    return names;
  }
  try {
    if (options.backend != BackendChoice::Auto || npu_is_simulated()) return {kCommonPart, kCpuPart};
    const Soc& soc = choose_soc(package, options);
    const LoadRecord text = load_record_of(package, options);
    if (text.failure()) return {kCommonPart, kCpuPart};
    const LoadRecord tower = load_record_of(package.vision(), options);
    if (text.pause() || tower.failure() || tower.pause() || fallback_record(package, options).failure())
      return {kCommonPart, std::string(soc.name), kCpuPart};
    return {kCommonPart, std::string(soc.name)};
  } catch (const Error&) {
    return {kCommonPart, kCpuPart};
  }
}

std::unique_ptr<Model> load_package(const Package& given, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter) {
  const Package package = given.with_cache(Cache(options.cache_folder));
  if (options.backend == BackendChoice::Emulator) return load_emulator(package, options, pool);
  if (options.backend == BackendChoice::Npu || (options.needs_qnn() && package.component() == Component::Vision))
    return load_npu(package, options, pool, reporter);
  if (options.backend == BackendChoice::Hybrid) {
    return make_hybrid_model(load_npu(package, options, pool, reporter), load_cpu(package, options.cpu, pool));
  }
  if (options.backend == BackendChoice::Auto) {
    if (auto model = try_local_npu(package, options, pool, reporter)) return model;
  }
  return load_cpu(package, options.cpu, pool);
}

}  // namespace hexlm
