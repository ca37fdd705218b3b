#include "toolchain/build.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "compiler/rules.hpp"
#include "cpu/cpu.hpp"
#include "npu/emulator.hpp"
#include "npu/runner.hpp"
#include "verify/passages.hpp"
#include "verify/probes.hpp"

namespace hexlm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Agreement, rows, kl, worst_phase_kl, top1)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerError, graph, layer, tensor, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, cycles, read_bytes, spilled_bytes, launches)

namespace {

constexpr const char* kEmulatorEntry = "emulator";
constexpr const char* kFindings = "findings";  // in each entry, as JSON

Tensor byte_tensor(const Bytes& bytes) { return {DType::U8, {static_cast<int64_t>(bytes.size())}, bytes}; }

Tensor findings_tensor(const Json& json) {
  const std::string text = json.dump();
  return byte_tensor(Bytes::copy_of(std::as_bytes(std::span(text))));
}

Json findings_in(const TensorMap& entry) { return parse_json(entry.at(kFindings).data.text(), "the journal"); }

/// Of all that a build depends on. `lowered` has the default layout.
std::string build_fingerprint(const Graph& graph, const Lowered& lowered, const Report& report,
                              const CompileOptions& options) {
  TensorMap weights;
  for (const Weight& weight : graph.weights) weights[weight.name] = weight.data;
  const LayoutOptions& layout = options.layout;
  const std::string all =
      fmt::format("{} {} {} {} {} {} {} {} {}", HEXLM_VERSION, hash_tensors(weights), format_document(graph),
                  format_document(lowered.graphs),
                  format_document(NpuBuild{report.qnn_version, layout.share_weights, lowered.program}), options.max_kl,
                  options.estimates, layout.chunk, layout.attention.has_value());
  return hash_bytes(std::as_bytes(std::span(all)));
}

}  // namespace

Build::Build(const Quantized& model, const qnn::Target& target, const std::string& qnn_version,
             const CompileOptions& options, Draft& draft, ThreadPool& pool, Reporter& reporter)
    : model_(model),
      target_(target),
      draft_(draft),
      pool_(pool),
      reporter_(reporter),
      plan_(make_plan(model.graph, options.layout)),
      lowered_(lower(model.graph, plan_)),
      report_{.model = model.provenance.model,
              .soc = std::string(target.soc.name),
              .qnn_version = qnn_version,
              .context = program().context,
              .incoherent = model.provenance.incoherent,
              .max_kl = options.max_kl},
      journal_(draft.claim_journal_folder() / report_.soc, build_fingerprint(model.graph, lowered_, report_, options),
               reporter) {
  check_rules(lowered_.graphs, model.graph.weights, target.soc, plan_.share_weights);
  if (options.estimates) {
    tuner_.emplace(model.graph, target, &journal_, reporter).choose_shapes(plan_, options.layout);
    lowered_ = lower(model.graph, plan_);
    check_rules(lowered_.graphs, model.graph.weights, target.soc, plan_.share_weights);
  }
  report_.chunk = plan_.layout.chunk();
}

Samples Build::run_emulator() {
  const auto device = std::make_shared<Emulator>(lowered_.graphs, model_.graph.weights, pool_);
  const std::unique_ptr<Model> cpu = make_cpu_model(model_.graph, pool_, {.float_activations = true});
  if (model_.reference) {
    report_.with_float =
        model_.reference->compare(*make_program_model("emulator", model_.graph, program(), device), reporter_);
  }
  if (report_.with_float && report_.with_float->kl > report_.max_kl) {
    throw Error(
        "the emulator's KL divergence from the float model is {:.4f}, above the limit of {}; the weights alone "
        "cause {:.4f}. More bits (--recipe) lower that part, and other text (--calibration) the rest",
        report_.with_float->kl, report_.max_kl, model_.reference->compare(*cpu, reporter_).kl)
        .with_kind(ErrorKind::Unverified);
  }
  // The simulator gets the same program as the emulator, so only this can find a fault in the program.
  const auto sampler = std::make_shared<LaunchSampler>(device);
  report_.kl_from_cpu = Recording::make(*cpu, context_script(model_.codec, program()), reporter_)
                            .compare(*make_program_model("emulator", model_.graph, program(), sampler), reporter_)
                            .worst_phase_kl;
  if (*report_.kl_from_cpu > report_.max_kl_from_cpu()) {
    throw Error(
        "on the same weights, the emulator's KL divergence from the CPU is {:.4f}, above the limit of {}: the "
        "static ranges, calibrated on {}, do not fit ordinary text",
        *report_.kl_from_cpu, report_.max_kl_from_cpu(), model_.provenance.calibration)
        .with_kind(ErrorKind::Unverified);
  }
  return sampler->take();
}

void Build::check_emulator() {
  if (!model_.reference)
    reporter_.note("the weights came quantized, so there is no float model to compare the build with");
  if (!journal_.has(kEmulatorEntry)) {
    TensorMap entry = run_emulator();
    entry[kFindings] =
        findings_tensor({{"float", report_.with_float.value_or(Agreement())}, {"cpu", *report_.kl_from_cpu}});
    journal_.write(kEmulatorEntry, std::move(entry));
  }
  const Json findings = findings_in(journal_.read(kEmulatorEntry));
  if (model_.reference) report_.with_float = findings.at("float").get<Agreement>();
  report_.kl_from_cpu = findings.at("cpu").get<double>();
}

void Build::make_shard(const Simulation& simulation, std::span<const ShardCheck> earlier, const std::string& entry) {
  const int context = static_cast<int>(earlier.size());
  if (program().binaries > 1) reporter_.note(fmt::format("context binary {} of {}", context + 1, program().binaries));
  for (int layer = -1; layer <= model_.graph.layers(); ++layer) model_.graph.page_out(layer);
  qnn::IsolatedContext compiled(target_, graphs_in(lowered_.graphs, context), model_.graph.weights, plan_.share_weights,
                                reporter_);
  const ShardCheck check = simulation.check_next(earlier, compiled, reporter_);
  require_layers_agree(check.errors);
  const fs::path file = draft_.file(binary_file(report_.soc, context));
  compiled.save(file, reporter_);
  Costs costs;
  for (const auto& [graph, cost] : compiled.costs()) costs[graph] = cost_of(cost);
  journal_.write(entry, {{"binary", byte_tensor(map_file(file))},
                         {"tape", byte_tensor(check.tape)},
                         {kFindings, findings_tensor({{"errors", check.errors}, {"costs", costs}})}});
}

void Build::compile_and_simulate() {
  const Simulation simulation{model_.graph, lowered_, probe_script(model_.codec, program()),
                              journal_.read(kEmulatorEntry), pool_};
  std::vector<ShardCheck> checks;
  for (int context = 0; context < program().binaries; ++context) {
    const std::string entry = fmt::format("context{}", context);
    if (!journal_.has(entry)) make_shard(simulation, checks, entry);
    const TensorMap saved = journal_.read(entry);
    const Json findings = findings_in(saved);
    const ShardCheck& check = checks.emplace_back(ShardCheck{findings.at("errors"), saved.at("tape").data});
    report_.layers.insert(report_.layers.end(), check.errors.begin(), check.errors.end());
    costs_.merge(findings.at("costs").get<Costs>());

    const std::string name = binary_file(report_.soc, context);
    const Bytes& binary = saved.at("binary").data;
    if (!fs::exists(draft_.file(name))) write_file(draft_.file(name), binary.text());
    report_.binaries.push_back({name, binary.size(), hash_bytes(binary.span())});
    binary.page_out();
  }
  probes_ = simulation.answers(checks, reporter_);
}

void Build::require_layers_agree(const std::vector<LayerError>& errors) {
  for (const LayerError& layer : errors) {
    if (layer.error <= kMostLayerError) continue;
    report_.layers.insert(report_.layers.end(), errors.begin(), errors.end());
    throw Error(
        "in {} of the graph {}, Qualcomm's simulator is {:.1f}% away from the emulator at {}, but the limit is {}%",
        layer.layer == model_.graph.layers() ? "the head" : fmt::format("layer {}", layer.layer), layer.graph,
        100 * layer.error, layer.tensor, 100 * kMostLayerError)
        .with_kind(ErrorKind::Unverified);
  }
}

void Build::execute_binaries() {
  if (!NpuBuild{report_.qnn_version, plan_.share_weights, program()}.loads_on_pc()) return;
  const ContextLoader load = [&](int context) {
    return std::make_shared<qnn::IsolatedContext>(target_, draft_.file(report_.binaries[context].file), reporter_);
  };
  replay_probes(probes_, model_.graph, program(), load, reporter_);
  for (BinaryRecord& binary : report_.binaries) binary.executed = true;
}

void Build::estimate() {
  report_.estimate =
      tuner_ ? tuner_->estimate(plan_, lowered_, costs_) : sum_costs(model_.graph, plan_.layout, program(), costs_);
}

void Build::write() const {
  const auto path_of = [&](const char* name) { return draft_.file(build_file(report_.soc, name)); };
  write_file(path_of(kProgramFile), format_document(NpuBuild{report_.qnn_version, plan_.share_weights, program()}));
  write_file(path_of(kStaticGraphsFile), format_document(lowered_.graphs));
  probes_.write(path_of(kProbesFile));
  write_report(report_, path_of(kProgramFile).parent_path());
}

}  // namespace hexlm
