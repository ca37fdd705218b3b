#include "toolchain/quantize.hpp"

#include "base/error.hpp"
#include "cpu/cpu.hpp"
#include "models/import.hpp"
#include "quant/nearest.hpp"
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

}  // namespace

Quantized quantize(Source& source, const QuantizeOptions& options, const Draft& draft, ThreadPool& pool,
                   Reporter& reporter) {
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
  const CalibrationSize size = calibration_size(graph, method);
  std::vector<Window> windows;
  if (!options.calibration.empty()) windows = read_calibration(options.calibration, codec, size);

  const std::unique_ptr<Model> original = make_cpu_model(graph, pool, {.float_activations = true});
  provenance = source.provenance();
  provenance.recipe = is_float ? recipe.name : "as imported; the rest " + recipe.name;
  provenance.method = method == Method::Gptq ? "gptq" : "nearest";
  provenance.calibration = windows.empty() ? "the model's own text" : options.calibration.filename().string();
  provenance.incoherent = is_incoherent(*original, codec, options.allow_incoherent, reporter);
  if (!is_float)
    reporter.note("weights that came quantized keep their integers, so the recipe applies only to the others");
  if (is_float) {
    reference = Recording::make(*original, reference_script(codec, graph.max_context), reporter);
    reference->write(draft.file(kReferenceFile));
  }
  if (windows.empty()) {
    Graph author = graph;
    round_to_nearest(author, Recipe::named("w8a16").formats(author), pool, reporter);
    windows = sample_calibration(author, codec, size, pool, reporter);
  }
  graph = quantize_graph(std::move(graph), recipe, method, windows, draft.folder(), pool, reporter);

  write_graph(graph, draft.folder());
  codec.save(draft.folder());
  return result;
}

}  // namespace hexlm
