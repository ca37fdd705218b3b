#include "engine/load/load.hpp"

#include <sys/utsname.h>

#include "base/fault.hpp"
#include "base/functional.hpp"
#include "base/strings.hpp"
#include "npu/qnn/hexagon.hpp"

namespace hexlm {
namespace {

const Soc& local_soc(const LoadOptions& options) {
  if (!qnn::has_dsp_driver()) {
    throw Error("this device has no Hexagon DSP, or its driver libcdsprpc.so cannot be loaded")
        .with_hint("an Android app must declare that library with <uses-native-library>; on Linux, FastRPC brings it.");
  }
  const int id = qnn::detect_soc_id(qnn::locate(options.qnn_folder));
  if (const Soc* soc = soc_with_id(id)) return *soc;
  throw Error("this device's SoC, number {} to QNN, is not one that hexlm compiles for", id);
}

struct LoadedNpu {
  std::unique_ptr<Model> model;
  ProbeResult probes;
};

LoadedNpu load_and_probe(const Package& package, const LoadOptions& options, ThreadPool* pool, bool all_probes,
                         LoadRecord& record, Reporter& reporter) {
  const qnn::Target target{qnn::locate(options.qnn_folder), choose_soc(package, options)};
  const std::string_view soc = target.soc.name;
  const Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(target.soc, graph);
  // An older QNN may not even read what a binary says of itself.
  const std::string version = qnn::Backend(target).version();
  qnn::check_can_load(version, build.qnn_version);
  const bool is_first = !record.has_passed(version);
  if (is_first) package.check_hash(kEmbeddingsFile);
  for (int binary = 0; is_first && binary < build.program.binaries; ++binary)
    package.check_hash(binary_file(soc, binary));
  const bool is_shortened = options.context > 0 && graph.has_states();
  const int length = is_shortened ? build.program.length_for(options.context) : build.program.context;
  const auto device = std::make_shared<qnn::Hexagon>(target, build.program, length,
                                                     package.binaries(target.soc, build.program), reporter);
  LoadedNpu loaded{make_program_model("npu", graph, build.program, device, options.npu_profile, pool)};
  if (is_first || all_probes) {
    const Probes probes = read_probes(package, target.soc, graph, build.program);
    loaded.probes = replay_probes(all_probes ? probes : probes.quick(), graph, build.program, device, reporter,
                                  ProbeLimits::of(graph));
  }
  record.pass(version);
  return loaded;
}

LoadedNpu load_on_record(const Package& package, const LoadOptions& options, ThreadPool* pool, bool all_probes,
                         Reporter& reporter) {
  LoadRecord record = load_record_of(package, options);
  std::optional<std::string> objection = record.failure();
  if (!objection && package.has_part(kCpuPart)) objection = record.pause();  // or nothing would run meanwhile
  if (objection && options.backend == BackendChoice::Auto)
    throw Error("{}\n--backend npu or `hexlm verify` tries it again", *objection);
  record.begin();
  if (!record.is_kept())
    reporter.note("every load replays the NPU's probes, and a crash is not remembered: set HEXLM_CACHE to a folder");
  try {
    return load_and_probe(package, options, pool, all_probes, record, reporter);
  } catch (const FaultFound& found) {
    record.fail(found.what());
    throw;
  } catch (...) {
    record.withdraw();
    throw;
  }
}

}  // namespace

bool npu_is_simulated() { return qnn::kHostCompiles && !qnn::has_dsp_driver(); }

const Soc& choose_soc(const Package& package, const LoadOptions& options) {
  const std::vector<const Soc*> built = package.socs();
  const Soc* wanted = options.soc.empty() ? nullptr : &find_soc(options.soc);
  if (!npu_is_simulated() && options.backend != BackendChoice::Emulator) wanted = &local_soc(options);
  if (wanted == nullptr && !built.empty()) return *built.front();
  if (wanted != nullptr && std::ranges::count(built, wanted) > 0) return *wanted;
  const std::vector names = map_to_vector(built, [](const Soc* soc) { return std::string(soc->name); });
  throw Error("{} was not compiled for {}{}", package.folder().string(), wanted == nullptr ? "any NPU" : wanted->name,
              names.empty() ? "" : ", only for " + format_list(names))
      .with_hint("hexlm compile {} --soc {}", package.folder().string(), wanted == nullptr ? "SOC" : wanted->name);
}

// Its key changes with the builds, the device, its system and its QNN. It needs no call of QNN, which might crash.
LoadRecord load_record_of(const Package& package, const LoadOptions& options) {
  utsname system = {};
  ::uname(&system);
  const fs::path library = qnn::locate(options.qnn_folder) / "libQnnHtp.so";
  std::string key =
      fmt::format("{} {} {} {} {}", system.nodename, system.release, system.version, fs::file_size(library),
                  static_cast<int64_t>(fs::last_write_time(library).time_since_epoch().count()));
  for (const auto& [name, record] : package.manifest().files) key += name.ends_with(".bin") ? record.hash : "";
  return {options.cache_folder, key + component_file(package.component(), kGraphFile)};
}

std::unique_ptr<Model> load_local_npu(const Package& package, const LoadOptions& options, ThreadPool& pool,
                                      Reporter& reporter) {
  return load_on_record(package, options, &pool, /*all_probes=*/false, reporter).model;
}

ProbeResult probe_local_npu(const Package& package, const LoadOptions& options, Reporter& reporter) {
  LoadOptions asked = options;
  asked.backend = BackendChoice::Npu;
  return load_on_record(package, asked, nullptr, /*all_probes=*/true, reporter).probes;
}

}  // namespace hexlm
