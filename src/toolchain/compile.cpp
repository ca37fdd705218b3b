#include "toolchain/compile.hpp"

#include "base/error.hpp"
#include "compiler/rules.hpp"
#include "models/families.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/locate.hpp"
#include "npu/runner.hpp"
#include "toolchain/build.hpp"

namespace hexlm {
namespace {

LayoutOptions layout_for_soc(const CompileOptions& options) {
  LayoutOptions layout = options.layout;
  layout.share_weights = layout.share_weights && find_soc(options.soc).can_share_weights();
  return layout;
}

qnn::Target find_compiler(const CompileOptions& options) {
  const Soc& soc = find_soc(options.soc);
  if (qnn::kHostCompiles) return {qnn::locate(options.qnn_folder), soc, options.patience_seconds};
  throw Error("Qualcomm's compiler runs only on x86-64 Linux, WSL2 included")
      .with_hint("`hexlm quantize` works here; compile its package on such a machine.");
}

Forecast plan_for(Graph outline, const CompileOptions& options, double int8_budget) {
  check_ops(outline, find_soc(options.soc));
  Plan plan = make_plan(outline, layout_for_soc(options), int8_budget);
  return {std::move(outline), std::move(plan)};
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

std::unique_ptr<Model> make_emulator_model(const Graph& graph, const LayoutOptions& options, ThreadPool& pool) {
  auto [program, graphs] = lower(graph, make_plan(graph, options));
  return make_program_model("emulator", graph, std::move(program),
                            std::make_shared<Emulator>(std::move(graphs), graph.weights, pool));
}

Forecast forecast(const Config& config, const CompileOptions& options) {
  const Recipe recipe = Recipe::named(options.quantize.recipe);
  Graph graph = describe_model(config).graph;
  const std::vector<WeightFormat> formats = recipe.formats(graph);
  for (size_t id = 0; id < formats.size(); ++id) graph.weights[id].format = formats[id];
  return plan_for(std::move(graph), options, options.quantize.method == Method::Nearest ? 0 : recipe.budget);
}

Forecast forecast(const Package& package, const CompileOptions& options, Reporter& reporter) {
  Forecast result =
      plan_for(package.graph(options.estimates ? WeightsWanted::All : WeightsWanted::EmbeddingsOnly), options, 0);
  if (!options.estimates) return result;
  Tuner tuner(result.outline, find_compiler(options), nullptr, reporter);
  tuner.choose_shapes(result.plan, options.layout);
  result.estimate = tuner.estimate(result.plan, lower(result.outline, result.plan), {});
  return result;
}

Report compile(Source& source, CompileOptions options, ThreadPool& pool, Reporter& reporter) {
  const qnn::Target target = find_compiler(options);
  const Soc& soc = target.soc;
  options.layout = layout_for_soc(options);
  const Package* package = source.package();
  if (options.output.empty() && package == nullptr) {
    throw Error("{} is not a package, so its build needs a folder", source.name())
        .with_hint("add -o PKG.")
        .with_kind(ErrorKind::Usage);
  }
  Draft draft(options.output.empty() ? package->folder() : options.output);

  // Whatever can be refused is, before the long work.
  Report report{.model = package != nullptr ? package->manifest().source.model : source.name(),
                .soc = std::string(soc.name),
                .qnn_version = qnn::installed_version(target, reporter),
                .max_kl = options.max_kl};
  const Plan plan = package != nullptr ? plan_for(package->graph(WeightsWanted::EmbeddingsOnly), options, 0).plan
                                       : forecast(source.checkpoint().config(), options).plan;
  for (const std::string& note : plan.notes) reporter.note(note);

  try {
    const Quantized model = package != nullptr ? take_package(*package, draft, reporter)
                                               : quantize(source, options.quantize, draft, pool, reporter);
    fs::remove_all(draft.folder() / build_file(soc.name, ""));
    Build build(model, lowering_for(model.graph, soc), target, options, draft, report, pool, reporter);
    build.verify();
    build.estimate();
    build.write();
    draft.commit(model.provenance, reporter);
    remove_report(failure_folder(draft.destination(), soc.name));
  } catch (const FaultFound& found) {
    report.fault = found.fault();
    write_report(report, failure_folder(draft.destination(), soc.name));
  }
  return report;
}

}  // namespace hexlm
