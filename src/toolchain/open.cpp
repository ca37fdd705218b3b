#include "toolchain/open.hpp"

#include "base/error.hpp"
#include "models/families.hpp"
#include "models/import.hpp"
#include "quant/recipe.hpp"
#include "quant/rounding/rounding.hpp"
#include "toolchain/compile.hpp"

namespace hexlm {
namespace {

/// A Source reports to whoever made it, so each call makes its own.
class SourceSupplier final : public Supplier {
 public:
  SourceSupplier(SourceOptions source, std::optional<WeightsChoice> weights, Reporter& reporter)
      : source_(std::move(source)), weights_(weights) {
    if (const Source checked(source_, reporter); checked.package() != nullptr) package_ = *checked.package();
  }

  std::string name() const override { return source_.model; }
  const Package* package() const override { return package_ ? &*package_ : nullptr; }
  TextCodec codec(Reporter& reporter) const override { return Source(source_, reporter).codec(); }
  std::optional<ImageSettings> image_settings(Reporter& reporter) const override {
    return Source(source_, reporter).image_settings();
  }
  std::unique_ptr<Model> load(Component component, const LoadOptions& options, ThreadPool& pool,
                              Reporter& reporter) const override {
    Source source(source_, reporter);
    return open_model(source, {weights_, options}, pool, reporter, component);
  }
  std::optional<int> declared_context(Reporter& reporter) const override {
    if (fs::exists(source_.model)) return std::nullopt;
    return describe_model(Source(source_, reporter).config()).graph.max_context;
  }
  std::string template_hint() const override {
    return fs::is_regular_file(source_.model) ? "--like HUB_ID or --like FOLDER takes it from the original model; "
                                              : "";
  }

 private:
  SourceOptions source_;
  std::optional<WeightsChoice> weights_;
  std::optional<Package> package_;
};

}  // namespace

std::unique_ptr<Model> open_model(Source& source, const OpenOptions& options, ThreadPool& pool, Reporter& reporter,
                                  Component component) {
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
    const Package own = component == Component::Vision ? package->vision() : *package;
    if (backend == BackendChoice::Emulator && own.socs().empty() && options.load.soc.empty())
      return make_emulator_model(own.graph(), {}, pool);
    return load_package(own, options.load, pool, reporter);
  }
  if (needs_build) {
    throw Error("only a package has the calibrated ranges that this backend needs, but {} is none", source.name())
        .with_hint("hexlm compile {} --soc SOC -o PKG", source.name());
  }
  Graph graph = (component == Component::Vision ? import_tower : import_model)(source.checkpoint(), reporter);
  CpuOptions cpu = options.load.cpu;
  if (options.weights == WeightsChoice::Float) {
    cpu.float_activations = true;
  } else {
    const Recipe recipe = Recipe::named(options.weights == WeightsChoice::W4 ? "w4a16" : "w8a16");
    round_to_nearest(graph, recipe.formats(graph), pool, reporter);
  }
  return make_cpu_model(std::move(graph), pool, cpu);
}

std::unique_ptr<Supplier> supply_source(SourceOptions source, std::optional<WeightsChoice> weights,
                                        Reporter& reporter) {
  return std::make_unique<SourceSupplier>(std::move(source), weights, reporter);
}

}  // namespace hexlm
