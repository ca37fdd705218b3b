#include "api/bridge.hpp"
#include "base/functional.hpp"
#include "engine/embed.hpp"
#include "formats/config.hpp"

namespace hexlm::api {
namespace {

/// Null for none.
std::unique_ptr<Supplier> find_draft(const Supplier& model, const LoadOptions& options, Reporter& reporter) {
  if (options.draft_model == kNoDraftModel) return nullptr;
  if (!options.draft_model.empty()) {
    return within("the draft model",
                  [&] { return find_supplier(options.draft_model, {.cache_folder = options.cache_folder}, reporter); });
  }
  const Package* package = model.package();
  return package != nullptr && package->has_draft() ? supply_package(package->draft()) : nullptr;
}

}  // namespace

Result<Model> Model::load(const std::string& path, const LoadOptions& options, const Listener& listener) noexcept {
  return guarded([&] {
    ListeningReporter reporter(listener);
    const hexlm::LoadOptions own = load_options_of(options);
    std::unique_ptr<Supplier> supplier = find_supplier(path, options, reporter);
    std::unique_ptr<Supplier> draft = find_draft(*supplier, options, reporter);
    auto engine = std::make_shared<Engine>(std::move(supplier), own, options.threads, reporter, std::move(draft));
    if (!options.lazy) {
      engine->model(reporter);
      engine->draft(reporter);
    }
    return Model(std::move(engine));
  });
}

Result<ModelInfo> Model::info(const Listener& listener) const noexcept {
  return guarded([&] {
    ListeningReporter reporter(listener);
    const hexlm::Model& model = engine().model(reporter);
    return ModelInfo{std::string(model.backend()), model.max_context(), engine().has_vision(reporter),
                     engine().codec().has_template()};
  });
}

Result<ReplyOptions> Model::suggested_options() const noexcept {
  return guarded([&] {
    const Config config = Config::parse(format_json(engine().codec().generation_config()), "generation_config.json");
    // The defaults are transformers'.
    const bool samples = config.get("do_sample", config.has("temperature"));
    ReplyOptions options = {.temperature = samples ? config.get("temperature", 1.0F) : 0,
                            .top_k = config.get("top_k", 50),
                            .top_p = config.get("top_p", 1.0F),
                            .min_p = config.get("min_p", 0.0F),
                            .repetition_penalty = config.get("repetition_penalty", 1.0F)};
    sampling_of(options);
    return options;
  });
}

Result<std::vector<int32_t>> Model::tokenize(std::string_view text) const noexcept {
  return guarded([&] { return engine().codec().tokenizer().encode(text); });
}

Result<std::vector<int32_t>> Model::tokenize_bare(std::string_view text) const noexcept {
  return guarded([&] { return engine().codec().tokenizer().encode(text, {.add_special = false}); });
}

Result<std::vector<std::string>> Model::adapters() const noexcept {
  return guarded(
      [&] { return map_to_vector(engine().model(Reporter::silent()).graph().adapters, std::mem_fn(&Adapter::name)); });
}

Result<int> Model::embedding_size() const noexcept {
  return guarded([&] {
    const Graph& graph = engine().model(Reporter::silent()).graph();
    return graph.is_embedder() ? graph.output_width() : 0;
  });
}

Result<Embeddings> Model::embed(const std::vector<std::string>& texts, const EmbedOptions& options,
                                const Listener& listener) const noexcept {
  return guarded([&] {
    ListeningReporter reporter(listener);
    Embeddings result;
    const std::vector encoded =
        map_to_vector(texts, [&](const std::string& text) { return encode_for_embedding(text, engine().codec()); });
    const Matrix vectors =
        hexlm::embed(engine().model(reporter), encoded, options.dimensions, options.context, reporter);
    for (int row = 0; row < vectors.rows; ++row) {
      result.vectors.emplace_back(vectors.row(row).begin(), vectors.row(row).end());
      result.tokens += static_cast<int>(encoded[row].size());
    }
    return result;
  });
}

Engine& Model::engine() const {
  if (engine_ == nullptr) throw hexlm::Error("the model has been moved from").with_kind(ErrorKind::Usage);
  return *engine_;
}

Result<std::vector<std::string>> parts_needed(const std::string& common, const LoadOptions& options) noexcept {
  return guarded([&] { return parts_needed(Package(common), load_options_of(options)); });
}

const char* version() noexcept { return HEXLM_VERSION; }

}  // namespace hexlm::api
