#include "toolchain/open.hpp"

#include "base/error.hpp"
#include "models/import.hpp"
#include "quant/nearest.hpp"
#include "quant/recipe.hpp"
#include "toolchain/compile.hpp"

namespace hexlm {

std::optional<int> compiled_context(const Source& source, const LoadOptions& options) {
  const Package* package = source.package();
  if (package == nullptr || !options.needs_qnn()) return std::nullopt;
  return package->build(choose_soc(*package, options), package->graph(WeightsWanted::EmbeddingsOnly)).program.context;
}

std::unique_ptr<Model> open_model(Source& source, const OpenOptions& options, ThreadPool& pool, Reporter& reporter,
                                  Part part) {
  const BackendChoice backend = options.load.backend;
  const bool needs_build = backend == BackendChoice::Emulator || options.load.needs_qnn();
  if (!options.load.soc.empty() && !needs_build) {
    throw Error("--soc goes only with --backend emulator, npu or hybrid").with_kind(ErrorKind::Usage);
  }
  if (const Package* package = source.package()) {
    if (options.weights) {
      throw Error("--weights goes with a checkpoint, but {} is a package, whose weights are fixed",
                  package->folder().string())
          .with_kind(ErrorKind::Usage);
    }
    const Package own = part == Part::Vision ? package->vision() : *package;
    if (backend == BackendChoice::Emulator && own.socs().empty() && options.load.soc.empty())
      return make_emulator_model(own.graph(), {}, pool);
    return load_package(own, options.load, pool, reporter);
  }
  if (needs_build) {
    throw Error("only a package has the calibrated ranges that this backend needs, but {} is none", source.name())
        .with_hint("hexlm compile {} --soc SOC -o PKG", source.name());
  }
  Graph graph = (part == Part::Vision ? import_tower : import_model)(source.checkpoint(), reporter);
  CpuOptions cpu = options.load.cpu;
  if (options.weights == WeightsChoice::Float) {
    cpu.float_activations = true;
  } else {
    const Recipe recipe = Recipe::named(options.weights == WeightsChoice::W4 ? "w4a16" : "w8a16");
    round_to_nearest(graph, recipe.formats(graph), pool, reporter);
  }
  return make_cpu_model(std::move(graph), pool, cpu);
}

std::unique_ptr<Vision> open_vision(Source& source, const OpenOptions& options, const Model& text, ThreadPool& pool) {
  const OpenOptions own = {options.weights, tower_options(options.load, text)};
  return std::make_unique<Vision>(
      source.require_vision(),
      [&source, &pool, own](Reporter& reporter) { return open_model(source, own, pool, reporter, Part::Vision); },
      pool);
}

}  // namespace hexlm
