#include "toolchain/compile.hpp"

#include "base/error.hpp"
#include "compiler/rules.hpp"
#include "cpu/cpu.hpp"
#include "models/families.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/isolated.hpp"
#include "npu/qnn/locate.hpp"
#include "npu/runner.hpp"
#include "verify/passages.hpp"
#include "verify/probes.hpp"
#include "verify/simulation.hpp"

namespace hexlm {
namespace {

using Costs = std::map<std::string, qnn::GraphCost>;

qnn::GraphCost total_cost(const std::vector<Step>& steps, const Costs& costs) {
  qnn::GraphCost total;
  for (const Step& step : steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) continue;
    const qnn::GraphCost& cost = costs.at(launch->graph);
    total.cycles += cost.cycles;
    total.traffic.read += cost.traffic.read;
    total.traffic.spilled += cost.traffic.spilled;
  }
  return total;
}

/// One SoC's build, step by step. A step that finds the build wrong throws an Error of kind Unverified.
class Build {
 public:
  Build(const Quantized& model, const qnn::Target& target, const CompileOptions& options, const Draft& draft,
        ThreadPool& pool, Reporter& reporter)
      : model_(model),
        target_(target),
        draft_(draft),
        pool_(pool),
        reporter_(reporter),
        share_weights_(options.share_weights && target.soc.can_share_weights()),
        lowered_(lower(model.graph, options.lower)),
        report_{.model = model.provenance.model,
                .soc = std::string(target.soc.name),
                .context = program().context,
                .chunk = prefill().rows,
                .incoherent = model.provenance.incoherent,
                .max_kl = options.max_kl} {
    check_rules(lowered_.graphs, model.graph.weights, target.soc, share_weights_);
  }

  Report& report() { return report_; }

  void check_emulator() {
    const std::unique_ptr<Model> emulator = make_emulator_model(model_.graph, lowered_, pool_);
    const std::unique_ptr<Model> cpu = make_cpu_model(model_.graph, pool_, {.float_activations = true});
    if (model_.reference) {
      report_.with_float = model_.reference->compare(*emulator, reporter_);
    } else {
      reporter_.note("the weights came quantized, so there is no float model to compare the build with");
    }
    if (report_.with_float && report_.with_float->kl > report_.max_kl) {
      throw Error(
          "the emulator's KL divergence from the float model is {:.4f}, above the limit of {}; the weights alone "
          "cause {:.4f}. More bits (--recipe) lower that part, and other text (--calibration) the rest",
          report_.with_float->kl, report_.max_kl, model_.reference->compare(*cpu, reporter_).kl)
          .with_kind(ErrorKind::Unverified);
    }
    // The simulator gets the same program as the emulator, so only this can find a fault in the program.
    const Script script = context_script(model_.codec, program().context, prefill().rows);
    report_.kl_from_cpu = Recording::make(*cpu, script, reporter_).compare(*emulator, reporter_).worst_phase_kl;
    if (*report_.kl_from_cpu > report_.max_kl_from_cpu()) {
      throw Error(
          "on the same weights, the emulator's KL divergence from the CPU is {:.4f}, above the limit of {}: the "
          "static ranges, calibrated on {}, do not fit ordinary text",
          *report_.kl_from_cpu, report_.max_kl_from_cpu(), model_.provenance.calibration)
          .with_kind(ErrorKind::Unverified);
    }
  }

  /// The graphs that are executed are the very ones that are then saved.
  void compile_and_simulate() {
    Simulation simulation(model_.graph, lowered_, probe_script(model_.codec, program().context, prefill().rows), pool_);
    Costs costs;
    for (int context = 0; context < program().binaries; ++context) {
      const auto compiled = compile_context(target_, context, costs);
      report_.qnn_version = compiled->qnn_version();
      simulation.run_next(compiled, reporter_);
      report_.layers = simulation.errors();
      require_layers_agree();
      const std::string name = binary_file(report_.soc, context);
      compiled->save(draft_.file(name), reporter_);
      const Bytes binary = map_file(draft_.file(name));
      report_.binaries.push_back({name, binary.size(), hash_bytes(binary.span())});
    }
    probes_ = simulation.answers();
    report_.estimate.decode_read_bytes =
        total_cost(decode().steps, costs).traffic.read + total_cost(program().head, costs).traffic.read;
    report_.estimate.prefill_spilled_bytes = total_cost(prefill().steps, costs).traffic.spilled;
  }

  void execute_binaries() {
    if (share_weights_) return;
    Devices devices;
    for (const BinaryRecord& binary : report_.binaries) {
      devices.push_back(std::make_shared<qnn::IsolatedContext>(target_, draft_.file(binary.file), reporter_));
    }
    replay_probes(probes_, *make_program_model("npu", model_.graph, program(), std::move(devices)), reporter_);
    for (BinaryRecord& binary : report_.binaries) binary.executed = true;
  }

  void estimate_cycles() {
    const qnn::Target stand_in{target_.qnn_folder, target_.soc.stand_in_for_cycles()};
    reporter_.note(fmt::format("estimating cycles, which QNN does only for {}", stand_in.soc.name));
    Costs costs;
    for (int context = 0; context < program().binaries; ++context) compile_context(stand_in, context, costs);
    report_.estimate.cycles_soc = stand_in.soc.name;
    report_.estimate.prefill_cycles_per_token = total_cost(prefill().steps, costs).cycles / prefill().rows;
    report_.estimate.decode_cycles_per_token =
        total_cost(decode().steps, costs).cycles + total_cost(program().head, costs).cycles;
  }

  void write() const {
    const auto path_of = [&](const char* name) { return draft_.file(build_file(report_.soc, name)); };
    write_file(path_of(kProgramFile), format_document(NpuBuild{report_.qnn_version, share_weights_, program()}));
    write_file(path_of(kStaticGraphsFile), format_document(lowered_.graphs));
    probes_.write(path_of(kProbesFile));
    write_report(report_, path_of(kProgramFile).parent_path());
  }

 private:
  const Program& program() const { return lowered_.program; }
  const Schedule& prefill() const { return program().schedule_for(0, program().context); }
  const Schedule& decode() const { return program().schedule_for(program().context - 1, 1); }

  std::shared_ptr<qnn::IsolatedContext> compile_context(const qnn::Target& target, int context, Costs& costs) const {
    auto compiled = std::make_shared<qnn::IsolatedContext>(target, lowered_.graphs, context, model_.graph.weights,
                                                           share_weights_, reporter_);
    costs.insert(compiled->costs().begin(), compiled->costs().end());
    return compiled;
  }

  void require_layers_agree() const {
    for (const LayerError& layer : report_.layers) {
      if (layer.error <= kMostLayerError) continue;
      throw Error(
          "in {} of the graph {}, Qualcomm's simulator is {:.1f}% away from the emulator at {}, but the limit is {}%",
          layer.layer == model_.graph.layers() ? "the head" : fmt::format("layer {}", layer.layer), layer.graph,
          100 * layer.error, layer.tensor, 100 * kMostLayerError)
          .with_kind(ErrorKind::Unverified);
    }
  }

  const Quantized& model_;
  qnn::Target target_;
  const Draft& draft_;
  ThreadPool& pool_;
  Reporter& reporter_;
  bool share_weights_;
  Lowered lowered_;
  Report report_;
  Recording probes_;
};

/// The graph without data, in the formats that the recipe asks for.
Graph outline_of(const Config& config, const QuantizeOptions& options) {
  Graph graph = describe_model(config).graph;
  const std::vector<WeightFormat> formats = Recipe::named(options.recipe).formats(graph);
  for (size_t id = 0; id < formats.size(); ++id) graph.weights[id].format = formats[id];
  return graph;
}

/// A package's contents, which are copied into the draft if that is for another folder.
Quantized take_package(const Package& package, const Draft& draft, Reporter& reporter) {
  const bool copies = !fs::equivalent(package.folder(), draft.destination());
  package.check_hashes(copies ? package.socs() : std::vector<const Soc*>(), reporter);
  if (copies) {
    for (const auto& entry : package.manifest().files)
      fs::copy_file(package.folder() / entry.first, draft.file(entry.first));
  }
  return {package.graph(), package.codec(), package.reference(), package.manifest().source};
}

}  // namespace

fs::path failure_folder(const fs::path& package, std::string_view soc) {
  const fs::path whole = fs::absolute(package).lexically_normal();
  return fmt::format("{}.{}.failed", (whole.has_filename() ? whole : whole.parent_path()).string(), soc);
}

std::unique_ptr<Model> make_emulator_model(const Graph& graph, const Lowered& lowered, ThreadPool& pool) {
  Devices devices(lowered.program.binaries, std::make_shared<Emulator>(lowered.graphs, graph.weights, pool));
  return make_program_model("emulator", graph, lowered.program, std::move(devices));
}

Report compile(Source& source, const CompileOptions& options, ThreadPool& pool, Reporter& reporter) {
  const Soc& soc = find_soc(options.soc);
  if (!qnn::kHostCompiles) {
    throw Error("Qualcomm's compiler runs only on x86-64 Linux, WSL2 included")
        .with_hint("`hexlm quantize` works here; compile its package on such a machine.");
  }
  const qnn::Target target{qnn::locate(options.qnn_folder), soc};
  const Package* package = source.package();
  if (options.output.empty() && package == nullptr) {
    throw Error("{} is not a package, so its build needs a folder", source.name())
        .with_hint("add -o PKG.")
        .with_kind(ErrorKind::Usage);
  }
  Draft draft(options.output.empty() ? package->folder() : options.output);

  // Whatever can be refused is, before the long work.
  qnn::check_libraries_load(target, reporter);
  const Graph outline = package != nullptr ? package->graph(WeightsWanted::EmbeddingsOnly)
                                           : outline_of(source.checkpoint().config(), options.quantize);
  check_can_lower(outline);
  options.lower.settled(outline);

  const Quantized model = package != nullptr ? take_package(*package, draft, reporter)
                                             : quantize(source, options.quantize, draft, pool, reporter);
  fs::remove_all(draft.folder() / build_file(soc.name, ""));
  Build build(model, target, options, draft, pool, reporter);
  try {
    build.check_emulator();
    build.compile_and_simulate();
    build.execute_binaries();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unverified) throw;
    build.report().failure = error.what();
    write_report(build.report(), failure_folder(draft.destination(), soc.name));
    return build.report();
  }
  if (options.estimate_cycles) build.estimate_cycles();
  build.write();
  draft.commit(model.provenance, reporter);
  remove_report(failure_folder(draft.destination(), soc.name));
  return build.report();
}

}  // namespace hexlm
