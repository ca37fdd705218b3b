#include "toolchain/draft_model.hpp"

#include "base/fault.hpp"
#include "engine/speculation/drafter.hpp"
#include "models/families.hpp"

namespace hexlm {
namespace {

constexpr const char* kDraftPlace = "the draft model";

}  // namespace

DraftModel::DraftModel(const std::string& name, const TextCodec* codec, Reporter& reporter)
    : source_(within(kDraftPlace, [&] { return Source({.model = name}, reporter); })) {
  if (codec == nullptr) return;
  check_same_vocabulary(codec->tokenizer(), within(kDraftPlace, [&] { return source_.codec(); }).tokenizer());
  // Its builds are verified on texts that the large model's tokenizer and template make.
  if (const int tokens = outline().output_width(); tokens < codec->tokenizer().size()) {
    throw Error("the draft model has {} tokens, but one in this package needs all of the model's {}", tokens,
                codec->tokenizer().size())
        .with_hint("give --draft-model to `run` or `serve` instead.");
  }
}

Graph DraftModel::outline() {
  return within(kDraftPlace, [&] {
    if (source_.package() != nullptr) return source_.package()->graph(WeightsWanted::EmbeddingsOnly);
    Graph graph = describe_model(source_.final_config()).graph;
    graph.require_logits();
    QuantizeOptions().recipe_for(graph).set_formats(graph);
    return graph;
  });
}

Package DraftModel::quantized(const QuantizeOptions& options, PackageWriter& writer, ThreadPool& pool,
                              Reporter& reporter) {
  if (source_.package() != nullptr) return *source_.package();
  reporter.note("quantizing the draft model");
  const fs::path folder = writer.claim_journal_folder() / "draft-package";
  try {
    write_package(source_,
                  {.method = options.method,
                   .calibration = options.calibration,
                   .calibration_tokens = options.calibration_tokens,
                   .allow_incoherent = options.allow_incoherent},
                  folder, pool, reporter);
  } catch (const FaultFound& found) {
    Fault fault = found.fault();
    fault.in_draft = true;
    throw FaultFound(fault);
  } catch (const Error& error) {
    throw error.within(kDraftPlace);
  }
  return Package(folder);
}

void write_draft(const Package* draft, PackageWriter& writer) {
  const std::vector<fs::path> written(fs::recursive_directory_iterator(writer.folder()), {});
  for (const fs::path& file : written) {
    if (component_of(file) == Component::Draft) fs::remove(file);
  }
  if (draft == nullptr) return writer.drop_draft();
  const auto place = [&](const char* name) { return writer.file(component_file(Component::Draft, name)); };
  write_graph(draft->graph(), writer.folder(), Component::Draft);
  for (const char* name : {kReferenceFile, kCpuSettingsFile}) {
    if (draft->lists(name)) fs::copy_file(draft->file(name), place(name));
  }
}

}  // namespace hexlm
