#include "toolchain/quantize.hpp"

#include "base/error.hpp"
#include "cpu/cpu.hpp"
#include "models/import.hpp"
#include "quant/calibration.hpp"
#include "quant/nearest.hpp"
#include "quant/ranges.hpp"
#include "quant/recipe.hpp"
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
  const std::vector<WeightFormat> formats = recipe.formats(graph);
  const CalibrationSize size{.rows = std::min(CalibrationSize().rows, graph.max_context)};
  std::vector<Window> windows;
  if (!options.calibration.empty()) windows = read_calibration(options.calibration, codec, size);

  const std::unique_ptr<Model> original = make_cpu_model(graph, pool, {.float_activations = true});
  provenance = {source.name(),
                source.revision(),
                recipe.name,
                options.method,
                windows.empty() ? "the model's own text" : options.calibration.filename().string(),
                is_incoherent(*original, codec, options.allow_incoherent, reporter)};
  if (std::ranges::all_of(graph.weights, [](const Weight& weight) { return weight.format == WeightFormat::Float; })) {
    reference = Recording::make(*original, reference_script(codec, graph.max_context), reporter);
    reference->write(draft.file(kReferenceFile));
  }

  for (Weight& weight : graph.weights) {
    if (weight.format == WeightFormat::Float) continue;
    IntegerMatrix integers = unpack_weight(weight);
    lift_dead_channels(integers);
    weight = pack_weight(weight.name, integers);
  }
  round_to_nearest(graph, formats, pool, reporter);
  if (windows.empty()) windows = sample_calibration(*make_cpu_model(graph, pool), codec, size, reporter);
  calibrate_ranges(graph, windows, pool, reporter);

  write_graph(graph, draft.folder());
  codec.save(draft.folder());
  return result;
}

}  // namespace hexlm
