#pragma once

#include <mutex>

#include "engine/load/load.hpp"
#include "engine/vision.hpp"
#include "grammar/token_filter.hpp"
#include "text/answer/tools.hpp"

namespace hexlm {

/// Where a model's parts come from.
class Supplier {
 public:
  virtual ~Supplier() = default;

  virtual std::string name() const = 0;
  /// Null unless the model is one.
  virtual const Package* package() const = 0;
  virtual bool may_have_static_graphs() const { return package() != nullptr; }
  virtual TextCodec codec(Reporter& reporter) const = 0;
  virtual std::optional<ImageSettings> image_settings(Reporter& reporter) const = 0;
  virtual std::unique_ptr<Model> load(Component component, const LoadOptions& options, ThreadPool& pool,
                                      Reporter& reporter) const = 0;
  /// The model's longest context, if loading it may mean a download.
  virtual std::optional<int> declared_context(Reporter& /*reporter*/) const { return std::nullopt; }
  /// What else could be done about a missing chat template.
  virtual std::string template_hint() const { return ""; }
};

std::unique_ptr<Supplier> supply_package(Package package);

/// All that conversations with one model share. Each part is loaded when it is first asked for. Threads may share it.
class Engine {
 public:
  /// `draft` is a small model that guesses tokens for it. Throws if that has another vocabulary.
  Engine(std::unique_ptr<Supplier> supplier, LoadOptions options, int threads, Reporter& reporter,
         std::unique_ptr<Supplier> draft = nullptr);

  const TextCodec& codec() const { return codec_; }
  ThreadPool& pool() { return pool_; }
  const Model& model(Reporter& reporter);
  /// Null without one, or if the package's own cannot be loaded. It runs where the model decodes if it has a build for
  /// that, and else on the CPU.
  const Model* draft(Reporter& reporter);
  /// The context of the build that the backend `npu` would load, which is known long before that is ready.
  std::optional<int> compiled_context() const;
  /// The model's longest context, while its weights may still have to be downloaded.
  std::optional<int> declared_context(Reporter& reporter);

  bool has_vision(Reporter& reporter) const { return supplier_->image_settings(reporter).has_value(); }
  /// Throws unless the model has a tower.
  const Vision& vision(Reporter& reporter);
  /// The same for the same weights, on any backend and device.
  const std::string& identity(Reporter& reporter);
  void require_template() const;
  const TokenTrie& token_trie();
  const ToolSyntax& tool_syntax(Reporter& reporter);

 private:
  std::unique_ptr<Supplier> supplier_;
  std::unique_ptr<Supplier> draft_supplier_;
  LoadOptions options_;
  ThreadPool pool_;
  TextCodec codec_;
  std::mutex loading_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Model> draft_;
  bool has_given_up_draft_ = false;
  std::string identity_;
  std::optional<Vision> vision_;
  std::optional<TokenTrie> trie_;
  std::optional<ToolSyntax> tool_syntax_;
};

[[noreturn]] void refuse_images(std::string_view model);

}  // namespace hexlm
