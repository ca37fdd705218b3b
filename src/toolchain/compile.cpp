#include "toolchain/compile.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/steps.hpp"
#include "base/strings.hpp"
#include "base/system.hpp"
#include "compiler/limits.hpp"
#include "models/families.hpp"
#include "npu/emulator.hpp"
#include "npu/qnn/library.hpp"
#include "npu/runner.hpp"
#include "package/manifest.hpp"
#include "toolchain/build.hpp"
#include "toolchain/draft_model.hpp"
#include "toolchain/float_model.hpp"
#include "toolchain/kept.hpp"

namespace hexlm {
namespace {

LayoutOptions layout_for_soc(const CompileOptions& options) {
  LayoutOptions layout = options.layout;
  layout.share_weights = layout.share_weights && find_soc(options.soc).can_share_weights();
  layout.vtcm_megabytes = find_soc(options.soc).vtcm_megabytes;
  if (const uint64_t installed = installed_memory(); installed > 0)
    layout.host_bytes = static_cast<int64_t>(std::min(installed, memory_limit().value_or(installed)));
  return layout;
}

qnn::Target find_compiler(const CompileOptions& options) {
  const Soc& soc = find_soc(options.soc);
  if (qnn::kHostCompiles) return {qnn::locate(options.qnn_folder), soc, options.patience_seconds};
  throw Error("Qualcomm's compiler runs only on x86-64 Linux, WSL2 included")
      .with_hint("`hexlm quantize` works here; compile its package on such a machine.");
}

Forecast plan_component(Graph outline, const CompileOptions& options, double int8_budget) {
  check_ops(outline, find_soc(options.soc));
  Plan plan = make_plan(outline, layout_for_soc(options), int8_budget);
  return {std::move(outline), std::move(plan)};
}

void plan_domains(Forecast& whole) {
  whole.domains = place_in_domains(whole.plan, whole.draft ? &whole.draft->plan : nullptr,
                                   whole.vision ? &whole.vision->plan : nullptr);
  if (whole.domains.size() == 1) return;
  whole.plan.notes.push_back(fmt::format(
      "the build needs {} of the DSP's protection domains. If a phone opens only one, it is refused there; fewer "
      "graphs, as with --shorter-contexts 0 --draft 0, take less room",
      whole.domains.size()));
}

/// A draft model goes as far into the context as it can, and has no use for the large one's shards.
CompileOptions options_for_draft(CompileOptions options, const Graph& draft, int context) {
  options.layout.context = std::min(context, draft.max_context);
  if (options.layout.shorter_contexts)
    std::erase_if(*options.layout.shorter_contexts, [&](int length) { return length >= options.layout.context; });
  options.layout.patches.clear();
  options.task = {};
  return options;
}

/// The one that the options name, or else the package's own.
std::optional<Graph> outline_draft(const Package* package, const CompileOptions& options, Reporter& reporter) {
  const QuantizeOptions& wishes = options.quantize;
  if (wishes.names_draft()) return DraftModel(wishes.draft_model, nullptr, reporter).outline();
  if (package == nullptr || !package->has_draft() || wishes.draft_model == kNoDraftModel) return std::nullopt;
  return package->draft().graph(WeightsWanted::EmbeddingsOnly);
}

Forecast plan_for(Graph text, std::optional<Graph> tower, std::optional<Graph> draft, const CompileOptions& options,
                  double int8_budget) {
  if (!tower && !options.layout.patches.empty())
    throw Error("--patches goes only with a model that has a vision tower").with_kind(ErrorKind::Usage);
  if (draft || !options.task.file.empty()) text.require_logits();
  Forecast whole = plan_component(std::move(text), options, int8_budget);
  int loader_megabytes = whole.plan.loader_megabytes;
  std::vector<std::string> names = {"the text model"};
  const auto plan_beside = [&](const std::string& name, Graph graph, const CompileOptions& own) {
    auto part = within(name, [&] { return std::make_unique<Forecast>(plan_component(graph, own, int8_budget)); });
    for (const std::string& note : part->plan.notes) whole.plan.notes.push_back(fmt::format("in {}, {}", name, note));
    loader_megabytes += part->plan.loader_megabytes;
    names.push_back(name);
    return part;
  };
  if (tower) whole.vision = plan_beside("the vision tower", std::move(*tower), options);
  if (draft)
    whole.draft = plan_beside("the draft model", *draft, options_for_draft(options, *draft, whole.plan.layout.context));
  plan_domains(whole);
  if (loader_megabytes <= kMaxLoaderMegabytes) return whole;
  throw Error("for the graphs of {}, the phone's loader sets aside {} MiB, but it has only {}", format_list(names),
              loader_megabytes, kMaxLoaderMegabytes)
      .with_hint("ask for fewer graphs with {}--shorter-contexts and --draft 0.", tower ? "--patches, " : "");
}

Forecast plan_for(const Package& package, WeightsWanted wanted, const CompileOptions& options, Reporter& reporter) {
  return plan_for(package.graph(wanted),
                  package.has_vision() ? std::optional(package.vision().graph(wanted)) : std::nullopt,
                  outline_draft(&package, options, reporter), options, 0);
}

Forecast plan_for(Source& source, const CompileOptions& options, Reporter& reporter) {
  return source.package() != nullptr ? plan_for(*source.package(), WeightsWanted::EmbeddingsOnly, options, reporter)
                                     : forecast(source.final_config(), options, reporter);
}

/// A package's contents, which are copied into the writer if that is for another folder.
Quantized take_package(const Package& package, const PackageWriter& writer, Reporter& reporter) {
  const bool copies = !fs::equivalent(package.folder(), writer.destination());
  package.check_hashes(copies ? package.socs() : std::vector<const Soc*>(), reporter);
  if (copies) {
    for (const auto& entry : package.manifest().files)
      fs::copy_file(package.folder() / entry.first, writer.file(entry.first));
  }
  const Provenance& source = package.manifest().source;
  Quantized model = {package.graph(), package.codec(), package.reference(), source, Recipe::named(source.recipe)};
  if (package.has_vision())
    model.tower = {package.vision().graph(), package.image_settings(), package.vision().reference()};
  return model;
}

/// In the unit of Build::expected_time.
double time_to_quantize(const QuantizeOptions& options) { return options.method == Method::Nearest ? 0.5 : 4; }

void refuse_requantizing(const Package& package, const QuantizeOptions& options) {
  if (!options.adapters.empty()) {
    throw Error("a package gets its adapters when it is quantized, and {} already is", package.folder().string())
        .with_hint("name its checkpoint instead, with all of its adapters: {}", recall_origin(package.manifest()).model)
        .with_kind(ErrorKind::Usage);
  }
  if (!options.changes_weights()) return;
  throw Error("{} is already quantized, so --recipe, --method and --calibration cannot apply",
              package.folder().string())
      .with_hint("name its checkpoint instead: {}", recall_origin(package.manifest()).model)
      .with_kind(ErrorKind::Usage);
}

/// Past the limit, the CPU answers too, which tells the weights' part from that of the NPU's ranges.
void check_task(const Task& task, const Task::Loader& emulated, const Quantized& model, Report& report,
                ThreadPool& pool, Reporter& reporter) {
  if (!model.graph.adapters.empty())
    reporter.note(
        "--check asks the model without its adapters; `hexlm eval PKG --check FILE --adapter NAME --reference FOLDER` "
        "asks one of them");
  const TaskResult& result = report.task.emplace(task.ask(emulated, reporter));
  if (result.passes()) return;
  const auto on_cpu = [&](Component component) {
    return make_cpu_model(component == Component::Text ? model.graph : model.tower.value().graph, pool);
  };
  throw FaultFound(result.fault(task.ask(on_cpu, reporter).changed()));
}

}  // namespace

void require_verified(const std::vector<Report>& reports, const fs::path& package) {
  const auto failed = std::ranges::find_if_not(reports, &Report::verified);
  if (failed == reports.end()) return;
  std::vector<std::string> socs;
  for (const Report& report : reports) {
    if (!report.verified()) socs.push_back(report.soc);
  }
  const bool is_alone = reports.size() == 1;
  throw Error("{}{}", is_alone ? "" : fmt::format("for {}, ", failed->soc), failed->fault->message())
      .with_hint("{}\nNo build was written{}. The report is {}", failed->fault->remedy,
                 is_alone ? "" : " for " + format_list(socs),
                 (failure_folder(package, failed->soc) / "report.html").string())
      .with_kind(ErrorKind::Unverified);
}

Json reports_json(const std::vector<Report>& reports) {
  if (reports.size() == 1) return report_json(reports.front());
  return {{"verified", std::ranges::all_of(reports, &Report::verified)},
          {"builds", map_to_vector(reports, [](const Report& report) { return report_json(report); })}};
}

std::unique_ptr<Model> make_emulator_model(const Graph& graph, const LayoutOptions& options, ThreadPool& pool) {
  auto [program, graphs] = lower(graph, make_plan(graph, options));
  return make_program_model("emulator", graph, std::move(program),
                            std::make_shared<Emulator>(std::move(graphs), graph.weights, pool), nullptr, &pool);
}

Forecast forecast(const Config& config, const CompileOptions& options, Reporter& reporter) {
  Graph text = describe_model(config).graph;
  const Recipe recipe = options.quantize.recipe_for(text);
  std::optional<Graph> tower;
  if (auto described = describe_tower(config)) tower = std::move(described->blueprint.graph);
  recipe.check_patterns(text, tower ? &*tower : nullptr);
  recipe.set_formats(text);
  if (tower) recipe.set_formats(*tower);
  return plan_for(std::move(text), std::move(tower), outline_draft(nullptr, options, reporter), options,
                  options.quantize.method == Method::Nearest ? 0 : recipe.budget);
}

Forecast forecast(const Package& package, const CompileOptions& options, int threads, Reporter& reporter) {
  refuse_requantizing(package, options.quantize);
  Forecast whole =
      plan_for(package, options.estimates ? WeightsWanted::All : WeightsWanted::EmbeddingsOnly, options, reporter);
  for (Forecast* part = &whole; options.estimates && part != nullptr; part = part->vision.get()) {
    Tuner tuner(part->outline, find_compiler(options), nullptr, threads, reporter);
    tuner.choose_shapes(part->plan, options.layout);
    const Lowered lowered = lower(part->outline, part->plan);
    tuner.measure_cycles(part->plan, lowered, threads);
    part->estimate = tuner.estimate(part->plan, lowered, tuner.measure_traffic(part->plan, lowered));
  }
  return whole;
}

Report compile(Source& source, CompileOptions options, ThreadPool& pool, Reporter& reporter) {
  if (!std::isfinite(options.max_kl) || options.max_kl < 0 || !(options.min_cosine >= 0 && options.min_cosine <= 1))
    throw Error("--max-kl must be a number from 0, and --min-cosine from 0 to 1").with_kind(ErrorKind::Usage);
  if (options.task.file.empty() && (options.task.max_changed != 1 || !options.reference.empty()))
    throw Error("--max-changed and --reference go only with --check").with_kind(ErrorKind::Usage);
  const qnn::Target target = find_compiler(options);
  const Soc& soc = target.soc;
  options.layout = layout_for_soc(options);
  const Package* package = source.package();
  if (package != nullptr) refuse_requantizing(*package, options.quantize);
  if (package != nullptr && !source.user_tokens().empty()) {
    throw Error("a package gets its user tokens when it is quantized, and {} already is", source.name())
        .with_hint("give --user-token to the commands that run it.")
        .with_kind(ErrorKind::Usage);
  }
  if (options.output.empty() && package == nullptr) {
    throw Error("{} is not a package, so its build needs a folder", source.name())
        .with_hint("add -o PKG.")
        .with_kind(ErrorKind::Usage);
  }
  PackageWriter writer(options.output.empty() ? package->folder() : options.output);

  // Whatever can be refused is, before the long work.
  Report report{.model = without_path(package != nullptr ? package->manifest().source.model : source.name()),
                .soc = std::string(soc.name),
                .qnn_version = qnn::installed_version(target, reporter),
                .max_kl = options.max_kl,
                .min_cosine = options.min_cosine};
  // An adapter's plan needs its weights, but its context and chunks go by its base's config.
  if (package == nullptr && source.adapts()) default_layout(describe_model(source.config()).graph, options.layout);
  std::optional<DraftModel> new_draft;
  if (options.quantize.names_draft()) {
    const TextCodec codec = source.codec();
    new_draft.emplace(options.quantize.draft_model, &codec, reporter);
  }
  const Forecast planned = plan_for(source, options, reporter);
  const Plan& plan = planned.plan;
  for (const std::string& note : plan.notes) reporter.note(note);

  const auto take_kept = [&](const std::string& fingerprint) -> std::optional<Quantized> {
    const std::optional<Package> kept = find_kept_quantization(writer.destination(), fingerprint, reporter);
    return kept ? std::optional(take_package(*kept, writer, reporter)) : std::nullopt;
  };
  const double tower = planned.vision ? kTowerOverText : 0;
  const double small = planned.draft ? kDraftOverText : 0;
  const double quantizing = package != nullptr ? 0 : time_to_quantize(options.quantize);
  const double building = Build::expected_time(plan.layout, options);
  Steps steps(reporter, {options.task.file.empty() ? 0 : 1.0, small * quantizing, (1 + tower) * quantizing,
                         small * building, tower * building, building});
  std::optional<Task> task;
  if (!options.task.file.empty())
    task = prepare_task(options.task, source, {options.reference}, plan.layout.context, pool, steps);
  steps.next();
  std::optional<Quantized> quantized;
  try {
    std::optional<Package> draft;
    if (new_draft) draft = new_draft->quantized(options.quantize, writer, pool, steps);
    if (!new_draft && planned.draft) draft = package->draft();
    steps.next();
    const Quantized& model =
        quantized.emplace(package != nullptr ? take_package(*package, writer, reporter)
                                             : quantize(source, options.quantize, writer, pool, steps, take_kept));
    fs::remove_all(writer.folder() / build_file(soc.name, ""));
    if (new_draft || !draft) write_draft(draft ? &*draft : nullptr, writer);
    std::map<Component, Build> builds;
    const auto emulated = [&](Component component) { return builds.at(component).emulator(); };
    const auto make = [&](Component component, const Quantized& own, const CompileOptions& how, Report& findings) {
      constexpr std::array kNames = {"text model", "vision tower", "draft model"};
      if (model.tower || draft)
        reporter.note(fmt::format("building the {}", kNames.at(static_cast<size_t>(component))));
      Build& build =
          builds.try_emplace(component, own, lowering_for(soc), target, how, writer, findings, pool, steps, component)
              .first->second;
      build.verify([&](Reporter& inner) {
        if (task && component == Component::Text) check_task(*task, emulated, model, report, pool, inner);
      });
      build.estimate();
      build.write();
    };
    steps.next();
    if (draft) {
      const Quantized own = {draft->graph(), model.codec, draft->reference(), {}, Recipe::named("w4a16")};
      report.draft = std::make_shared<Report>(
          Report{.soc = report.soc, .qnn_version = report.qnn_version, .max_kl = options.max_kl});
      make(Component::Draft, own, options_for_draft(options, own.graph, plan.layout.context), *report.draft);
      builds.clear();
    }
    steps.next();
    if (model.tower) {
      report.vision = std::make_shared<Report>(
          Report{.soc = report.soc, .qnn_version = report.qnn_version, .min_cosine = options.min_cosine});
      make(Component::Vision, model, options, *report.vision);
    }
    steps.next();
    make(Component::Text, model, options, report);
    write_report(report, writer.folder() / build_file(soc.name, ""));
    writer.commit(model.provenance, reporter);
    const fs::path kept = kept_quantization(writer.destination(), soc.name);
    const bool is_source = package != nullptr && fs::exists(kept) && fs::equivalent(package->folder(), kept);
    if (!is_source) remove_kept_quantization(writer.destination(), soc.name);
    remove_report(failure_folder(writer.destination(), soc.name));
  } catch (const FaultFound& found) {
    report.fault = found.fault();
    report.left_out.emplace_back("All checks behind the one that failed.");
    write_report(report, failure_folder(writer.destination(), soc.name));
    if (quantized && package == nullptr)
      keep_quantization(writer, soc.name, quantized->provenance, quantized->fingerprint, reporter);
  }
  return report;
}

std::vector<Report> compile_each(Source& source, const CompileOptions& options, ThreadPool& pool, Reporter& reporter) {
  std::vector<CompileOptions> jobs;
  for (const Soc* soc : find_socs(options.soc)) jobs.emplace_back(options).soc = soc->name;
  if (jobs.size() == 1) return {compile(source, jobs.front(), pool, reporter)};

  // What one SoC cannot take is refused before the others' long work.
  std::vector<double> times;
  for (const CompileOptions& job : jobs) {
    const Forecast planned = within("for " + job.soc, [&] { return plan_for(source, job, reporter); });
    times.push_back(Build::expected_time(planned.plan.layout, job));
  }
  if (source.package() == nullptr) times.front() += time_to_quantize(options.quantize);

  Steps steps(reporter, times);
  const fs::path folder = options.output.empty() ? fs::path(source.name()) : options.output;
  std::vector<Report> reports;
  for (CompileOptions& job : jobs) {
    steps.note("building for " + job.soc);
    std::optional<Source> written;
    if (std::ranges::any_of(reports, &Report::verified)) {
      written.emplace(SourceOptions{.model = folder.string()}, steps);
      job.quantize = {};
    }
    reports.push_back(compile(written ? *written : source, job, pool, steps));
    if (reports.back().verified()) steps.note(fmt::format("the build for {} is verified, and written", job.soc));
    steps.next();
  }
  return reports;
}

}  // namespace hexlm
