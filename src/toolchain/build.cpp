#include "toolchain/build.hpp"

#include <numeric>

#include "base/strings.hpp"
#include "compiler/lower.hpp"
#include "engine/load/load.hpp"
#include "engine/vision.hpp"
#include "npu/emulator.hpp"
#include "toolchain/findings.hpp"
#include "verify/gates/emulation.hpp"
#include "verify/gates/passages.hpp"
#include "verify/gates/probe_noise.hpp"
#include "verify/report/report.hpp"

namespace hexlm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Agreement, rows, kl, top1)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SampleAnswer, prompt, in_float, emulated)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AdapterAgreement, name, kl, kl_from_cpu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpError, layer, op, clipped, coarse, lowering)

namespace {

/// Of all that a build depends on besides its static graphs.
std::string build_fingerprint(const Graph& graph, const Report& report, const CompileOptions& options) {
  TensorMap weights;
  for (const Weight& weight : graph.weights) weights[weight.name] = weight.data;
  return hash_text(fmt::format("{} {} {} {} {} {} {}", HEXLM_VERSION, hash_tensors(weights), format_document(graph),
                               report.qnn_version, options.max_kl, options.min_cosine, options.quick));
}

enum BuildStep { CheckingWeights, TryingLayouts, Emulating, CheckingTheTask, Estimating, Compiling };

std::vector<double> step_times(const Layout& layout, const CompileOptions& options) {
  const auto graphs = static_cast<double>(layout.shapes.size());
  const double estimates = options.estimates ? 1 : 0;
  return {
      0.05,  0.05 * graphs * estimates, 0.2 * graphs, options.task.file.empty() ? 0 : 1.0, 0.05 * graphs * estimates,
      graphs};
}

}  // namespace

double Build::expected_time(const Layout& layout, const CompileOptions& options) {
  const std::vector<double> times = step_times(layout, options);
  return std::accumulate(times.begin(), times.end(), 0.0);
}

Lowering lowering_for(const Soc& soc) {
  return [&](const Graph& graph, const Plan& plan) {
    Lowered lowered = lower(graph, plan);
    check_rules(lowered.graphs, graph.weights, soc, plan.share_weights);
    return lowered;
  };
}

Build::Build(const Quantized& model, Lowering lowering, const qnn::Target& target, const CompileOptions& options,
             PackageWriter& writer, Report& report, ThreadPool& pool, Reporter& reporter, Component component)
    : model_(model),
      component_(component),
      graph_(component != Component::Vision ? model.graph : model.tower.value().graph),
      reference_(component != Component::Vision ? model.reference : model.tower.value().reference),
      lowering_(std::move(lowering)),
      target_(target),
      options_(options),
      writer_(writer),
      report_(report),
      pool_(pool),
      plan_(make_plan(graph_, options.layout)),
      reporter_(reporter, step_times(plan_.layout, options)),
      journal_(writer.claim_journal_folder() / own_file(std::string(target.soc.name)),
               build_fingerprint(graph_, report, options), reporter),
      workarounds_(graph_, plan_) {
  report.model_layers = graph_.layers();
  report.has_experts = graph_.has_experts();
  report.incoherent = model.provenance.incoherent;
}

std::unique_ptr<Model> Build::emulator() const {
  return make_program_model("emulator", graph_, program(),
                            std::make_shared<Emulator>(lowered_.graphs, graph_.weights, pool_), nullptr, &pool_);
}

void Build::verify(std::function<void(Reporter&)> own_check) {
  own_check_ = std::move(own_check);
  try {
    check_and_compile();
  } catch (const FaultFound& found) {
    Fault fault = found.fault();
    fault.in_tower = component_ == Component::Vision;
    fault.in_draft = component_ == Component::Draft;
    fault.in_head = fault.layer == graph_.layers();
    throw FaultFound(fault);
  }
}

void Build::check_and_compile() {
  lower();
  if (reference_)
    check_weights(graph_, passage_of(*reference_, images()), *reference_, model_.recipe, report_.weights, pool_,
                  reporter_);
  reporter_.advance_to(TryingLayouts);
  if (options_.estimates) {
    tuner_.emplace(graph_, target_, &journal_, pool_.size(), reporter_).choose_shapes(plan_, options_.layout);
    lower();
  }
  while (!try_to_compile()) lower();
  execute_binaries();
  note_what_is_left_out();
  report_.sizes = sizes_of(lowered_, plan_, report_.binaries);
}

void Build::lower() {
  lowered_ = lowering_(graph_, plan_);
  lowered_hash_ = hash_text(format_document(lowered_.graphs) + format_document(description()));
  report_.context = program().context;
  report_.chunk = plan_.layout.chunk();
  report_.sizes = sizes_of(lowered_, plan_, {});
}

Script Build::probe_feeds() const {
  if (images() != nullptr) return tile_script(graph_, *images(), program(), test_picture());
  return with_adapter(graph_.adapters.empty() ? kNoAdapter : kAdaptersInTurn, probe_script(model_.codec, program()));
}

Samples Build::run_emulator(ThreadPool& pool) {
  const Emulation emulation{graph_, reference_, model_.recipe, lowered_, pool, reporter_};
  if (images() != nullptr) return emulation.run_tower(*images(), probe_feeds(), report_);
  const int length = options_.quick ? program().length_for(1) : program().context;
  if (graph_.is_embedder()) return emulation.run_embedder(model_.codec, length, report_);
  Script pictures;
  if (model_.tower) pictures = {picture_feed(graph_, model_.codec, vision_on_cpu(*model_.tower, pool), reporter_)};
  return emulation.run_text(model_.codec, pictures, length, report_);
}

Samples Build::emulate(ThreadPool& pool) {
  report_.ops.clear();
  if (!journal_.has(entry("emulator"))) {
    TensorMap samples = run_emulator(pool);
    samples[kFindings] =
        findings_tensor({{"float", report_.with_float.value_or(Agreement())},
                         {"cosine", report_.cosine.value_or(0)},
                         {"cpu", graph_.gives(kLogits) ? *report_.kl_from_cpu : *report_.cosine_with_cpu},
                         {"ops", report_.ops},
                         {"adapters", report_.adapters},
                         {"answers", report_.answers}});
    journal_.write(entry("emulator"), std::move(samples));
  }
  Samples samples = journal_.read(entry("emulator"));
  const Json findings = findings_in(samples);
  if (reference_ && graph_.gives(kLogits)) report_.with_float = findings.at("float").get<Agreement>();
  if (reference_ && !graph_.gives(kLogits)) report_.cosine = findings.at("cosine").get<double>();
  (graph_.gives(kLogits) ? report_.kl_from_cpu : report_.cosine_with_cpu) = findings.at("cpu").get<double>();
  findings.at("ops").get_to(report_.ops);
  findings.at("adapters").get_to(report_.adapters);
  findings.at("answers").get_to(report_.answers);
  return samples;
}

ShardPipeline Build::prepare_shards() const {
  Simulation simulation{graph_, lowered_, target_, graph_.weights, probe_feeds(), {}, options_.quick};
  if (options_.quick) simulation.script.resize(quick_feeds(simulation.script, !graph_.has_states()));
  // Without states, probes are as real as any sample.
  if (graph_.has_states()) simulation.sampled = longest_graphs(plan_.layout, program());
  std::vector<ShardPipeline::Output> outputs(program().binaries);
  for (int binary = 0; binary < program().binaries; ++binary)
    outputs[binary] = {writer_.file(own_file(binary_file(report_.soc, binary))), entry(fmt::format("shard{}", binary))};
  return {std::move(simulation), plan_, std::move(outputs), journal_, pool_.size()};
}

void Build::emulate_and_simulate() {
  report_.layers.clear();
  report_.binaries.clear();
  reporter_.advance_to(Emulating);
  ShardPipeline shards = prepare_shards();
  // Where the shards leave cores idle, they begin at once, and all else is done on those cores.
  std::optional<ThreadPool> spare;
  if (shards.spare_threads() > 0) {
    spare.emplace(shards.spare_threads());
    shards.start();
  }
  shards.give_samples(emulate(spare ? *spare : pool_));
  reporter_.advance_to(CheckingTheTask);
  own_check_(reporter_);
  reporter_.advance_to(Estimating);
  if (tuner_) tuner_->measure_cycles(plan_, lowered_, spare ? spare->size() : pool_.size());
  reporter_.advance_to(Compiling);
  if (!spare) shards.start();
  auto [errors, costs, probes] = shards.finish(reporter_);
  report_.layers = std::move(errors);
  costs_ = std::move(costs);
  probes_ = std::move(probes);
  check_end_to_end(set_limits_by_noise(probes_, graph_, lowered_, pool_, reporter_), graph_, report_);
  if (graph_.takes(kPatches)) probes_.picture = test_picture();
  for (int binary = 0; binary < program().binaries; ++binary) {
    const std::string file = own_file(binary_file(report_.soc, binary));
    const Bytes bytes = map_file(writer_.file(file));
    report_.binaries.push_back({file, bytes.size(), hash_bytes(bytes.span())});
  }
}

bool Build::try_to_compile() {
  try {
    emulate_and_simulate();
    return true;
  } catch (const qnn::GraphFailure& failure) {
    const Culprit culprit = isolator().explain_failure(find_graph(lowered_.graphs, failure.graph), failure);
    work_around(culprit.fault, [&] {
      std::optional<std::string> change = workarounds_.apply(culprit);
      if (!change) writer_.keep_journal();  // QNN may behave the next time, or be given more patience
      return change;
    });
  } catch (const CulpritFound& found) {
    work_around(found.fault(), [&] { return workarounds_.apply(found.culprit); });
  } catch (const RangeFaultFound& found) {
    work_around(found.fault(), [&] { return workarounds_.apply(found); });
  }
  return false;
}

void Build::work_around(const Fault& fault, const std::function<std::optional<std::string>()>& remedy) {
  const std::optional<std::string> change = options_.works_around ? remedy() : std::nullopt;
  if (!change) throw FaultFound(fault);
  reporter_.note(report_.workarounds.emplace_back(fmt::format("{}\nSo {}.", fault.message(), *change)));
}

void Build::execute_binaries() {
  if (!description().loads_on_pc()) return;
  const BinaryLoader load = [&](int binary) {
    return std::make_shared<qnn::IsolatedContext>(target_, writer_.file(report_.binaries[binary].file), reporter_);
  };
  try {
    replay_by_shard(probes_, graph_, program(), load, reporter_, ProbeLimits::exact());
  } catch (const qnn::HostFailure&) {
    throw;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    const auto* found = dynamic_cast<const FaultFound*>(&error);
    Fault fault = found != nullptr ? found->fault() : Fault{.evidence = error.what()};
    fault.kind = FaultKind::Compiler;
    fault.evidence = "the graphs were right before they were saved. From their binary: " + fault.evidence;
    fault.remedy = "compile again; if that does not help, try another QNN release with --qnn.";
    throw FaultFound(fault);
  }
  for (BinaryRecord& binary : report_.binaries) binary.executed = true;
}

void Build::note_what_is_left_out() {
  std::vector<std::string>& lines = report_.left_out;
  if (!reference_) lines.emplace_back("The weights came quantized, so there is no float model to compare with.");
  if (!options_.quick) return;
  std::vector<std::string> idle;
  for (const StaticGraph& graph : lowered_.graphs) {
    if (std::ranges::count(report_.layers, graph.name, &LayerError::graph) == 0) idle.push_back(graph.name);
  }
  if (graph_.has_states())
    lines.emplace_back("--quick: the simulator ran no graph on a full KV cache, and the probes fill none.");
  if (graph_.has_states() && program().length_for(1) < program().context) {
    lines.push_back(fmt::format("--quick: the emulator went through {} tokens of the context, and not {}.",
                                program().length_for(1), program().context));
  }
  if (!idle.empty()) lines.push_back("--quick: these graphs were compiled, but not simulated: " + format_list(idle));
}

void Build::estimate() {
  report_.estimate =
      tuner_ ? tuner_->estimate(plan_, lowered_, costs_) : sum_costs(graph_, plan_.layout, program(), costs_);
}

void Build::write() const {
  const auto path_of = [&](const char* name) { return writer_.file(own_file(build_file(report_.soc, name))); };
  write_file(path_of(kProgramFile), format_document(description()));
  write_file(path_of(kStaticGraphsFile), format_document(lowered_.graphs));
  probes_.write(path_of(kProbesFile));
}

}  // namespace hexlm
