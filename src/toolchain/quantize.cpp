#include "toolchain/quantize.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"
#include "cpu/cpu.hpp"
#include "graph/print.hpp"
#include "models/import.hpp"
#include "quant/narrow.hpp"
#include "verify/passages.hpp"

namespace hexlm {
namespace {

bool is_incoherent(const Model& model, const TextCodec& codec, bool allowed, Reporter& reporter) {
  const double bits = bits_per_byte(model, codec, reporter);
  if (bits <= kMostCoherentBitsPerByte) return false;
  if (allowed) return true;
  throw Error(
      "before any quantization, the model needs {:.1f} bits for a byte of plain English, where a working one needs "
      "under {}",
      bits, kMostCoherentBitsPerByte)
      .with_hint(
          "check that config.json and the tokenizer belong to these weights. For a test model, add --allow-incoherent.")
      .with_kind(ErrorKind::Unverified);
}

/// Of all that the result depends on.
std::string fingerprint(const Graph& graph, const QuantizeJob& job) {
  TensorMap inputs;
  for (const Weight& weight : graph.weights) inputs[weight.name] = weight.data;
  for (const auto* group : {&job.windows, &job.openings}) {
    for (const Window& window : *group)
      inputs[std::to_string(inputs.size())] = Tensor::copy_of(DType::I32, {window.rows()}, window.tokens);
  }
  const std::string all = fmt::format("{} {} {} {} {}", HEXLM_VERSION, format_document(graph), hash_tensors(inputs),
                                      job.recipe.name, static_cast<int>(job.method));
  return hash_bytes(std::as_bytes(std::span(all)));
}

}  // namespace

Quantized quantize(Source& source, const QuantizeOptions& options, Draft& draft, ThreadPool& pool, Reporter& reporter) {
  const Recipe recipe = Recipe::named(options.recipe);
  Quantized result{import_model(source.checkpoint(), reporter), source.codec()};
  auto& [graph, codec, reference, provenance] = result;
  recipe.formats(graph);  // an override that matches nothing is refused before the long work
  const bool is_float =
      std::ranges::count(graph.weights, WeightFormat::Float, &Weight::format) == std::ssize(graph.weights);
  const Method method = options.method.value_or(is_float ? Method::Gptq : Method::Nearest);
  if (method == Method::Gptq && !is_float) {
    throw Error("{} has weights that are already quantized, so --method gptq cannot apply", source.name())
        .with_kind(ErrorKind::Usage);
  }
  const CalibrationSize size = calibration_size(graph, recipe, method);
  QuantizeJob job = {.recipe = recipe, .method = method, .openings = opening_windows(codec, size.rows)};
  if (!options.calibration.empty()) job.windows = read_calibration(options.calibration, codec, size, reporter);

  const std::unique_ptr<Model> original = make_cpu_model(graph, pool, {.float_activations = true, .pages_out = true});
  provenance = source.provenance();
  provenance.recipe = is_float ? recipe.name : "as imported; the rest " + recipe.name;
  provenance.method = method == Method::Gptq ? "gptq" : "nearest";
  provenance.calibration = job.windows.empty() ? "the model's own text" : options.calibration.filename().string();
  provenance.incoherent = is_incoherent(*original, codec, options.allow_incoherent, reporter);
  if (!is_float)
    reporter.note("weights that came quantized keep their integers, so the recipe applies only to the others");
  if (is_float) {
    reference = Recording::make(*original, reference_script(codec, graph.max_context), reporter);
    reference->write(draft.file(kReferenceFile));
  }
  const Journal journal(draft.claim_journal_folder() / "weights", fingerprint(graph, job), reporter);
  if (job.windows.empty()) job.windows = sample_calibration(graph, codec, size, journal, pool, reporter);
  graph = quantize_graph(std::move(graph), job, WeightStore(draft.folder()), journal, pool, reporter);
  if (const std::vector<ValueId> wide = kept_at_16_bits(graph); !wide.empty()) {
    reporter.note("these keep 16-bit activations:\n" + join(summarize_nodes(graph, wide), "\n"));
  } else if (recipe.activation_kl > 0) {
    reporter.note("all activations keep 16 bits: no linear has int8 weights and stays within activation_kl");
  }

  write_graph(graph, draft.folder());
  codec.save(draft.folder());
  return result;
}

}  // namespace hexlm
