#include "engine/engine.hpp"

#include "base/error.hpp"
#include "engine/speculation/drafter.hpp"
#include "package/manifest.hpp"

namespace hexlm {
namespace {

class PackageSupplier final : public Supplier {
 public:
  explicit PackageSupplier(Package package) : package_(std::move(package)) {}

  std::string name() const override { return package_.folder().string(); }
  const Package* package() const override { return &package_; }
  TextCodec codec(Reporter& /*reporter*/) const override { return package_.codec(); }
  std::optional<ImageSettings> image_settings(Reporter& /*reporter*/) const override {
    return package_.has_vision() ? std::optional(package_.image_settings()) : std::nullopt;
  }
  std::unique_ptr<Model> load(Component component, const LoadOptions& options, ThreadPool& pool,
                              Reporter& reporter) const override {
    return load_package(component == Component::Vision ? package_.vision() : package_, options, pool, reporter);
  }

 private:
  Package package_;
};

/// By the large model's package. Its vocabulary was checked when it was put there.
bool is_carried(const Supplier& draft) {
  return draft.package() != nullptr && draft.package()->component() == Component::Draft;
}

}  // namespace

std::unique_ptr<Supplier> supply_package(Package package) {
  return std::make_unique<PackageSupplier>(std::move(package));
}

void refuse_images(std::string_view model) {
  throw Error("{} has no vision tower that hexlm supports, so it cannot take images", model)
      .with_hint(
          "take a model of Qwen2-VL, Qwen2.5-VL, Qwen3-VL, Qwen3.5 or Idefics3, such as "
          "HuggingFaceTB/SmolVLM-256M-Instruct.");
}

Engine::Engine(std::unique_ptr<Supplier> supplier, LoadOptions options, int threads, Reporter& reporter,
               std::unique_ptr<Supplier> draft)
    : supplier_(std::move(supplier)),
      draft_supplier_(std::move(draft)),
      options_(std::move(options)),
      pool_(threads),
      codec_(supplier_->codec(reporter)) {
  codec_.add_user_tokens(options_.user_tokens);
  if (draft_supplier_ == nullptr || is_carried(*draft_supplier_)) return;
  check_same_vocabulary(codec_.tokenizer(),
                        within("the draft model", [&] { return draft_supplier_->codec(reporter); }).tokenizer());
}

const Model& Engine::model(Reporter& reporter) {
  const std::lock_guard lock(loading_);
  if (model_ == nullptr) model_ = supplier_->load(Component::Text, options_, pool_, reporter);
  return *model_;
}

const Model* Engine::draft(Reporter& reporter) {
  if (draft_supplier_ == nullptr) return nullptr;
  const std::string_view backend = model(reporter).backend();
  const std::lock_guard lock(loading_);
  if (draft_ != nullptr || has_given_up_draft_) return draft_.get();
  LoadOptions options = options_;
  bool is_built = false;
  if (backend == "npu" || backend == "emulator") {
    const Package* own = draft_supplier_->package();
    const Package& large = *supplier_->package();
    const Soc* soc = large.socs().empty() ? nullptr : &choose_soc(large, options_);
    is_built = own != nullptr && std::ranges::count(own->socs(), soc) > 0;
    if (is_built) options.soc = soc->name;
    if (!is_built) reporter.note("the draft model runs on the CPU, since it has no build for this NPU");
  }
  if (!is_built) options = {.backend = BackendChoice::Cpu, .cache_folder = options_.cache_folder, .cpu = options_.cpu};
  try {
    draft_ = draft_supplier_->load(Component::Text, options, pool_, reporter);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled || !is_carried(*draft_supplier_)) throw error.within("the draft model");
    has_given_up_draft_ = true;
    reporter.note(fmt::format("going on without the package's draft model, which only saves time: {}", error.what()));
  }
  return draft_.get();
}

std::optional<int> Engine::compiled_context() const {
  const Package* package = supplier_->package();
  if (package == nullptr || !options_.needs_qnn()) return std::nullopt;
  return package->build(choose_soc(*package, options_), package->graph(WeightsWanted::EmbeddingsOnly)).program.context;
}

std::optional<int> Engine::declared_context(Reporter& reporter) {
  const std::lock_guard lock(loading_);
  return model_ == nullptr ? supplier_->declared_context(reporter) : std::nullopt;
}

const Vision& Engine::vision(Reporter& reporter) {
  const std::lock_guard lock(loading_);
  if (vision_) return *vision_;
  const std::optional<ImageSettings> settings = supplier_->image_settings(reporter);
  if (!settings) refuse_images(without_path(supplier_->name()));
  const auto load = [this](Reporter& later) {
    LoadOptions options = options_;
    // It does not try an NPU that the text model has given up.
    if (options.backend == BackendChoice::Auto && model(later).backend() == "cpu") options.backend = BackendChoice::Cpu;
    return supplier_->load(Component::Vision, options, pool_, later);
  };
  return vision_.emplace(*settings, load,
                         supplier_->may_have_static_graphs() && options_.backend != BackendChoice::Cpu);
}

const std::string& Engine::identity(Reporter& reporter) {
  const Graph& graph = model(reporter).graph();
  const std::lock_guard lock(loading_);
  if (!identity_.empty()) return identity_;
  std::string parts;
  if (const Package* package = supplier_->package()) {
    // A device may lack the other weights, but the graph's calibrated ranges depend on all of them.
    const auto& files = package->manifest().files;
    for (const char* name : {kGraphFile, kEmbeddingsFile}) parts += files.at(name).hash;
  } else {
    parts = format_document(graph);
    for (const Weight& weight : graph.weights) parts += hash_bytes(weight.data.data.span());
  }
  return identity_ = hash_text(parts);
}

void Engine::require_template() const {
  if (codec_.has_template()) return;
  throw Error("{} has no chat template", without_path(supplier_->name()))
      .with_hint("{}--raw continues plain text.", supplier_->template_hint());
}

const TokenTrie& Engine::token_trie() {
  const std::lock_guard lock(loading_);
  return trie_ ? *trie_ : trie_.emplace(codec_.tokenizer());
}

const ToolSyntax& Engine::tool_syntax(Reporter& reporter) {
  std::unique_lock lock(loading_);
  if (tool_syntax_) return *tool_syntax_;
  tool_syntax_ = ToolSyntax::of(codec_);
  if (tool_syntax_->lists_tools) return *tool_syntax_;
  lock.unlock();  // the listener may call the model
  reporter.note(fmt::format("the chat template {}, so hexlm describes the tools in the system prompt",
                            tool_syntax_->is_native ? "lists no tools" : "writes no tool calls that hexlm knows"));
  return *tool_syntax_;
}

}  // namespace hexlm
