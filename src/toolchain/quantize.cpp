#include "toolchain/quantize.hpp"

#include "base/strings.hpp"
#include "cpu/cpu.hpp"
#include "graph/print.hpp"
#include "models/import.hpp"
#include "quant/narrow.hpp"
#include "verify/coherence.hpp"
#include "verify/emulation.hpp"
#include "verify/passages.hpp"

namespace hexlm {
namespace {

/// Of all that the result depends on.
std::string fingerprint(const Graph& graph, const QuantizeJob& job) {
  TensorMap inputs;
  for (const Weight& weight : graph.weights) inputs[weight.name] = weight.data;
  for (const auto* group : {&job.windows, &job.openings}) {
    for (const Window& window : *group)
      inputs[std::to_string(inputs.size())] = Tensor::copy_of(DType::I32, {window.rows()}, window.tokens);
  }
  return hash_text(fmt::format("{} {} {} {} {}", HEXLM_VERSION, format_document(graph), hash_tensors(inputs),
                               job.recipe.name, static_cast<int>(job.method)));
}

bool is_all_float(const Graph& graph) {
  return std::ranges::count(graph.weights, WeightFormat::Float, &Weight::format) == std::ssize(graph.weights);
}

/// Refuses whatever it can before the long work. Its windows are empty if the model is to write its own.
QuantizeJob describe_job(const Graph& graph, const TextCodec& codec, const Recipe& recipe,
                         const QuantizeOptions& options, const std::string& name, Reporter& reporter) {
  recipe.formats(graph);
  const Method method = options.method.value_or(is_all_float(graph) ? Method::Gptq : Method::Nearest);
  if (method == Method::Gptq && !is_all_float(graph)) {
    throw Error("{} has weights that are already quantized, so --method gptq cannot apply", name)
        .with_kind(ErrorKind::Usage);
  }
  const CalibrationSize size = calibration_size(graph, recipe, method);
  QuantizeJob job = {.recipe = recipe, .method = method, .openings = opening_windows(codec, size.rows)};
  if (!options.calibration.empty()) job.windows = read_calibration(options.calibration, codec, size, reporter);
  return job;
}

void write_missing_text(const Graph& graph, const TextCodec& codec, QuantizeJob& job, const Journal& journal,
                        ThreadPool& pool, Reporter& reporter) {
  if (!job.windows.empty()) return;
  job.windows =
      sample_calibration(graph, codec, calibration_size(graph, job.recipe, job.method), journal, pool, reporter);
}

Reference record_answers(const Graph& graph, const TextCodec& codec, ThreadPool& pool, Reporter& reporter) {
  const std::unique_ptr<Model> model = make_cpu_model(graph, pool, {.float_activations = true, .pages_out = true});
  return {Recording::make(*model, reference_script(codec, graph.max_context), reporter),
          answer_samples(*model, codec, reporter)};
}

}  // namespace

Quantized quantize(Source& source, const QuantizeOptions& options, Draft& draft, ThreadPool& pool, Reporter& reporter) {
  const Recipe recipe = Recipe::named(options.recipe);
  Quantized result{import_model(source.checkpoint(), reporter), source.codec()};
  auto& [graph, codec, reference, provenance] = result;
  QuantizeJob job = describe_job(graph, codec, recipe, options, source.name(), reporter);
  const bool is_float = is_all_float(graph);
  provenance = source.provenance();
  provenance.recipe = is_float ? recipe.name : "as imported; the rest " + recipe.name;
  provenance.method = job.method == Method::Gptq ? "gptq" : "nearest";
  provenance.calibration = job.windows.empty() ? "the model's own text" : options.calibration.filename().string();

  const std::optional<Fault> incoherence = find_incoherence(graph, codec, !options.allow_incoherent, pool, reporter);
  if (incoherence && !options.allow_incoherent) throw FaultFound(*incoherence);
  provenance.incoherent = incoherence.has_value();
  if (is_float) {
    reference = record_answers(graph, codec, pool, reporter);
  } else {
    reporter.note("weights that came quantized keep their integers, so the recipe applies only to the others");
  }

  const Journal journal(draft.claim_journal_folder() / "weights", fingerprint(graph, job), reporter);
  const WeightStore store(draft.folder());
  write_missing_text(graph, codec, job, journal, pool, reporter);
  const Graph unrounded = quantize_graph(graph, job, store, journal, pool, reporter, Pass::Rotate, Pass::Balance);
  graph = quantize_graph(unrounded, job, store, journal, pool, reporter, Pass::Round, Pass::Narrow);
  if (const std::vector<ValueId> wide = kept_at_16_bits(graph); !wide.empty()) {
    reporter.note("these keep 16-bit activations:\n" + join(summarize_nodes(graph, wide), "\n"));
  } else if (recipe.activation_kl > 0) {
    reporter.note("all activations keep 16 bits: no linear has int8 weights and stays within activation_kl");
  }

  if (reference) {
    sketch_float_ops(graph, unrounded, *reference, pool, reporter);
    reference->write(draft.file(kReferenceFile));
  }
  write_graph(graph, draft.folder());
  codec.save(draft.folder());
  return result;
}

Graph graph_after(Pass pass, Source& source, const QuantizeOptions& options, ThreadPool& pool, Reporter& reporter) {
  if (const Package* package = source.package()) {
    if (pass >= Pass::Narrow) return package->graph();
    throw Error("{} is a package, which has been through all passes up to narrow", source.name())
        .with_hint("name its checkpoint instead: {}", package->manifest().source.model)
        .with_kind(ErrorKind::Usage);
  }
  Graph graph = import_model(source.checkpoint(), reporter);
  if (pass == Pass::Import) return graph;
  const TextCodec codec = source.codec();
  QuantizeJob job = describe_job(graph, codec, Recipe::named(options.recipe), options, source.name(), reporter);
  const TemporaryFolder folder;  // its files stay mapped when it goes
  const Journal journal(folder.path() / "journal", fingerprint(graph, job), reporter);
  if (pass > Pass::Rotate) write_missing_text(graph, codec, job, journal, pool, reporter);
  return quantize_graph(std::move(graph), job, WeightStore(folder.path()), journal, pool, reporter, Pass::Rotate, pass);
}

}  // namespace hexlm
