#include "engine/load.hpp"

#include <sys/utsname.h>

#include "backend/hybrid.hpp"
#include "base/fault.hpp"
#include "base/strings.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/hexagon.hpp"
#include "npu/qnn/isolated.hpp"
#include "npu/qnn/locate.hpp"

namespace hexlm {
namespace {

const Soc& own_soc(const LoadOptions& options) {
  if (!qnn::has_dsp_driver()) {
    throw Error("this device has no Hexagon DSP, or its driver libcdsprpc.so cannot be loaded")
        .with_hint("an Android app must declare that library with <uses-native-library>; on Linux, FastRPC brings it.");
  }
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

std::unique_ptr<Model> load_simulator(const Package& package, const LoadOptions& options, Reporter& reporter) {
  const Soc& soc = choose_soc(package, options);
  Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(soc, graph);
  const ContextLoader load = simulator_for(package, build, {qnn::locate(options.qnn_folder), soc}, reporter);
  std::vector<std::shared_ptr<Device>> contexts;
  while (std::ssize(contexts) < build.program.binaries) contexts.push_back(load(static_cast<int>(contexts.size())));
  return make_program_model("npu", std::move(graph), build.program, join_devices(build.program, contexts),
                            options.npu_profile);
}

/// Changes with the builds, the device, its system and its QNN. It needs no call of QNN, which might crash.
std::string load_key(const Package& package, const fs::path& qnn_folder) {
  utsname system = {};
  ::uname(&system);
  const fs::path library = qnn_folder / "libQnnHtp.so";
  std::string key =
      fmt::format("{} {} {} {} {}", system.nodename, system.release, system.version, fs::file_size(library),
                  static_cast<int64_t>(fs::last_write_time(library).time_since_epoch().count()));
  for (const auto& [name, record] : package.manifest().files) key += name.ends_with(".bin") ? record.hash : "";
  return key + part_file(package.part(), kGraphFile);
}

/// Says whether `auto` has needed the CPU's weights here, and lacked them.
LoadRecord fallback_record(const Package& package, const LoadOptions& options) {
  std::string key = "without the CPU";
  for (const auto& entry : package.manifest().files) key += entry.second.hash;
  return {options.cache_folder, key};
}

struct LoadedNpu {
  std::unique_ptr<Model> model;
  ProbeResult probes;
};

LoadedNpu load_and_probe(const Package& package, const LoadOptions& options, bool all_probes, LoadRecord& record,
                         Reporter& reporter) {
  const qnn::Target target{qnn::locate(options.qnn_folder), choose_soc(package, options)};
  const std::string_view soc = target.soc.name;
  const Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(target.soc, graph);
  // An older QNN may not even read what a binary says of itself.
  const std::string version = qnn::Backend(target).version();
  qnn::check_can_load(version, build.qnn_version);
  const bool is_first = !record.has_passed(version);
  if (is_first) package.check_hash(kEmbeddingsFile);
  for (int context = 0; is_first && context < build.program.binaries; ++context)
    package.check_hash(binary_file(soc, context));
  const auto device = std::make_shared<qnn::Hexagon>(target, binaries_of(package, target.soc, build.program), reporter);
  LoadedNpu loaded{make_program_model("npu", graph, build.program, device, options.npu_profile)};
  if (is_first || all_probes) {
    const Probes probes = read_probes(package, target.soc, graph, build.program);
    loaded.probes = replay_probes(all_probes ? probes : probes.quick(), graph, build.program, device, reporter,
                                  ProbeLimits::of(graph));
  }
  record.pass(version);
  return loaded;
}

LoadedNpu load_own_npu(const Package& package, const LoadOptions& options, bool all_probes, Reporter& reporter) {
  LoadRecord record(options.cache_folder, load_key(package, qnn::locate(options.qnn_folder)));
  if (const auto objection = record.objection(); objection && options.backend == BackendChoice::Auto)
    throw Error("{}\n--backend npu or `hexlm verify` tries it again", *objection);
  record.begin();
  if (!record.is_kept())
    reporter.note("every load replays the NPU's probes, and a crash is not remembered: set HEXLM_CACHE to a folder");
  try {
    return load_and_probe(package, options, all_probes, record, reporter);
  } catch (const FaultFound& found) {
    record.fail(found.what());
    throw;
  } catch (...) {
    record.withdraw();
    throw;
  }
}

std::unique_ptr<Model> load_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  return npu_is_simulated() ? load_simulator(package, options, reporter)
                            : load_own_npu(package, options, /*all_probes=*/false, reporter).model;
}

/// Null, with a note that says why, if this device cannot use an NPU build of the package.
std::unique_ptr<Model> try_own_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  if (package.socs().empty()) return nullptr;
  if (npu_is_simulated()) {
    reporter.note(fmt::format("using the CPU, since this machine has no Hexagon NPU{}",
                              package.manifest().in_deliveries ? "" : "; --backend npu runs Qualcomm's simulator"));
    return nullptr;
  }
  try {
    return load_npu(package, options, reporter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    if (!package.has_delivery(kCpuDelivery)) {
      const std::vector<std::string> needed = deliveries_needed(package, options);
      if (needed[1] != kCpuDelivery && !package.has_delivery(needed[1])) throw;
      fallback_record(package, options).fail(error.what());
    }
    reporter.note(fmt::format("using the CPU, since the NPU is not available: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

bool npu_is_simulated() { return qnn::kHostCompiles && !qnn::has_dsp_driver(); }

ContextLoader simulator_for(const Package& package, const NpuBuild& build, const qnn::Target& target,
                            Reporter& reporter) {
  Reporter& noted = package.part() == Part::Text ? reporter : Reporter::silent();
  noted.note(fmt::format("running on Qualcomm's simulator of {}, at seconds a token", target.soc.name));
  const std::vector<fs::path> binaries = binaries_of(package, target.soc, build.program);
  if (build.loads_on_pc()) {
    return [=, &reporter](int context) {
      return std::make_shared<qnn::IsolatedContext>(target, binaries.at(context), reporter);
    };
  }
  noted.note(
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

std::vector<std::string> deliveries_needed(const Package& package, const LoadOptions& options) {
  if (options.needs_qnn()) {
    std::vector<std::string> names = {kCommonDelivery, std::string(choose_soc(package, options).name)};
    if (options.backend == BackendChoice::Hybrid) names.emplace_back(kCpuDelivery);
    return names;
  }
  try {
    if (options.backend != BackendChoice::Auto || npu_is_simulated()) return {kCommonDelivery, kCpuDelivery};
    const Soc& soc = choose_soc(package, options);
    const auto has_failed = [&](const Package& part) {
      return LoadRecord(options.cache_folder, load_key(part, qnn::locate(options.qnn_folder))).objection().has_value();
    };
    if (has_failed(package)) return {kCommonDelivery, kCpuDelivery};
    if (has_failed(package.vision()) || fallback_record(package, options).objection())
      return {kCommonDelivery, std::string(soc.name), kCpuDelivery};
    return {kCommonDelivery, std::string(soc.name)};
  } catch (const Error&) {
    return {kCommonDelivery, kCpuDelivery};
  }
}

ProbeResult probe_own_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  LoadOptions asked = options;
  asked.backend = BackendChoice::Npu;
  return load_own_npu(package, asked, /*all_probes=*/true, reporter).probes;
}

std::unique_ptr<Model> load_package(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                    Reporter& reporter) {
  if (options.backend == BackendChoice::Emulator) return load_emulator(package, options, pool);
  if (options.backend == BackendChoice::Npu || (options.needs_qnn() && package.part() == Part::Vision))
    return load_npu(package, options, reporter);
  if (options.backend == BackendChoice::Hybrid) {
    return make_hybrid_model(load_npu(package, options, reporter), make_cpu_model(package.graph(), pool, options.cpu));
  }
  if (options.backend == BackendChoice::Auto) {
    if (auto model = try_own_npu(package, options, reporter)) return model;
  }
  return make_cpu_model(package.graph(), pool, options.cpu);
}

}  // namespace hexlm
