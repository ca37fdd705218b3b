#include "toolchain/float_model.hpp"

namespace hexlm {

SourceOptions origin_of(const Package& package) {
  const Provenance origin = recall_origin(package.manifest());
  if (origin.revision.empty() && !origin.model.starts_with('/')) {
    throw Error("{} was made from the checkpoint \"{}\", on another machine", package.folder().string(), origin.model)
        .with_hint("name that with --reference.");
  }
  return {.model = origin.revision.empty() ? origin.model
                                           : origin.model.substr(0, origin.model.find('@')) + "@" + origin.revision,
          .base = origin.base,
          .config = origin.config};
}

std::unique_ptr<Model> open_float_model(Source& source, ThreadPool& pool, Reporter& reporter, Component component) {
  OpenOptions options{.load = {.backend = BackendChoice::Cpu}};
  if (source.package() == nullptr) options.weights = WeightsChoice::Float;
  return open_model(source, options, pool, reporter, component);
}

void require_source_of(const Package& package, const Model& model, Reporter& reporter, const std::string& adapter) {
  constexpr double kSameModel = 1e-4;
  const std::optional<Reference> recorded = package.reference();
  if (!recorded) return;
  const AdapterId id = package.graph(WeightsWanted::EmbeddingsOnly).find_adapter(adapter);
  Recording logits = id == kNoAdapter ? recorded->logits : recorded->adapters.at(id);
  logits.script = with_adapter(kNoAdapter, logits.script);
  if (logits.compare(model, reporter).kl <= kSameModel) return;
  throw Error("the float model does not answer as the one that {} was made from", package.folder().string())
      .with_hint("name that one with --reference.");
}

Task prepare_task(const TaskOptions& options, Source& tested, const SourceOptions& reference, int context,
                  ThreadPool& pool, Reporter& reporter) {
  const TextCodec codec = tested.codec();
  Task task(options, codec, tested.image_settings(), context, reporter);

  const Package* package = tested.package();
  std::optional<Source> other;
  if (!reference.model.empty() || package != nullptr)
    other.emplace(reference.model.empty() ? origin_of(*package) : reference, reporter);
  Source& source = other ? *other : tested;
  if (other && other->codec().tokenizer().size() != codec.tokenizer().size())
    throw Error("{} has another vocabulary than {}", other->name(), tested.name());
  const auto load = [&](Component component) {
    std::unique_ptr<Model> model = open_float_model(source, pool, reporter, component);
    if (!model->graph().is_all_float()) {
      throw Error("--check needs the float model, but the weights of {} are quantized", source.name())
          .with_hint("name the checkpoint that they were made from with --reference.");
    }
    if (package != nullptr && component == Component::Text)
      require_source_of(*package, *model, reporter, options.adapter);
    return model;
  };
  task.ask_float_model(load, reporter);
  return task;
}

}  // namespace hexlm
