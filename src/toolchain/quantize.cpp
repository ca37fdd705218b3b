#include "toolchain/quantize.hpp"
#include "verify/gates/retrieval.hpp"

#include <nlohmann/json.hpp>

#include "base/steps.hpp"
#include "base/strings.hpp"
#include "cpu/cpu.hpp"
#include "graph/print.hpp"
#include "image/image.hpp"
#include "models/families.hpp"
#include "models/import.hpp"
#include "package/documents.hpp"
#include "quant/calibration/calibration.hpp"
#include "toolchain/adapters.hpp"
#include "toolchain/cpu_settings.hpp"
#include "toolchain/draft_model.hpp"
#include "verify/gates/coherence.hpp"
#include "verify/gates/emulation.hpp"
#include "verify/gates/passages.hpp"

namespace hexlm {
namespace {

constexpr int kLeastCalibrationTokens = 256;
constexpr int kMostCalibrationTokens = 1 << 17;  // each token's activations in one layer are held in memory

/// Of all that the result depends on. `earlier` is that of a part whose outputs this one is calibrated on.
std::string fingerprint(const Graph& graph, const QuantizeJob& job, std::string_view earlier = "") {
  TensorMap inputs;
  for (const Weight& weight : graph.weights) inputs[weight.name] = weight.data;
  for (const auto& entry : graph.updates) {
    for (const Weight* factor : {&entry.second.a, &entry.second.b}) inputs[factor->name] = factor->data;
  }
  std::string windows;
  for (const auto* group : {&job.windows, &job.openings}) {
    for (const Window& window : *group) {
      windows += hash_bytes(std::as_bytes(std::span(window.tokens)));
      for (const auto& input : window.inputs) windows += hash_bytes(std::as_bytes(std::span(input.second.values)));
    }
  }
  return hash_text(fmt::format("{} {} {} {} {} {} {}", HEXLM_VERSION, format_document(graph), hash_tensors(inputs),
                               windows, job.recipe.text(), static_cast<int>(job.method), earlier));
}

Reference record_answers(const Graph& graph, const TextCodec& codec, ThreadPool& pool, Reporter& reporter) {
  const std::unique_ptr<Model> model = make_cpu_model(graph, pool, {.float_activations = true, .pages_out = true});
  if (graph.is_embedder()) return {Recording::make(*model, embedding_script(codec, graph.max_context), reporter)};
  const Script script = reference_script(codec, graph.max_context);
  Reference reference = {Recording::make(*model, script, reporter), answer_samples(*model, codec, reporter)};
  for (AdapterId adapter = 0; adapter < std::ssize(graph.adapters); ++adapter)
    reference.adapters.push_back(Recording::make(*model, with_adapter(adapter, script), reporter));
  return reference;
}

Reference record_embeddings(const QuantizedTower& tower, ThreadPool& pool, Reporter& reporter) {
  Reference reference{.picture = test_picture()};
  reference.embeddings = embed_tiles(*make_cpu_model(tower.graph, pool, {.float_activations = true, .pages_out = true}),
                                     {feed_of_tile(tower.graph, passage_of(reference, &tower.images))}, reporter);
  return reference;
}

/// Takes a checkpoint's parts through the passes: first the tower, since the text model is calibrated on its outputs.
class Quantizer {
 public:
  /// Refuses whatever it can before the weights are downloaded.
  Quantizer(Source& source, const QuantizeOptions& options, ThreadPool& pool, Reporter& reporter)
      : pool_(pool),
        reporter_(reporter),
        calibration_tokens_(options.calibration_tokens),
        model_(outline_components(source)) {
    job_.recipe = options.recipe_for(model_.graph);
    if (const int tokens = calibration_tokens_.value_or(kLeastCalibrationTokens);
        tokens < kLeastCalibrationTokens || tokens > kMostCalibrationTokens) {
      throw Error("--calibration-tokens is {}, but must be {} to {}", tokens, kLeastCalibrationTokens,
                  kMostCalibrationTokens)
          .with_kind(ErrorKind::Usage);
    }
    job_.recipe.check_patterns(model_.graph, model_.tower ? &model_.tower->graph : nullptr);
    if (!model_.tower && !options.pictures.empty()) {
      throw Error("{} is a folder, as for pictures, but {} has no vision tower", options.pictures.string(),
                  source.name())
          .with_kind(ErrorKind::Usage);
    }
    if (model_.tower) pictures_ = choose_pictures(options.pictures, model_.tower->images, reporter);
    job_.openings = opening_windows(model_.codec, text_size().rows, /*as_chats=*/!model_.graph.is_embedder());
    const bool has_text = !options.calibration.empty();
    const std::string text = has_text ? read_text(options.calibration) : "";
    // Only to refuse a bad file: how much of it is taken depends on the weights.
    if (has_text) parse_calibration(text, options.calibration, model_.codec, users_share(), Reporter::silent());

    const AdapterSet adapters(options.adapters, source.name(), source.final_config(), model_.codec, reporter);

    read_weights(source.checkpoint());
    adapters.give_to(model_.graph);
    const bool is_float = model_.graph.is_all_float() && (!model_.tower || model_.tower->graph.is_all_float());
    job_.method = options.method.value_or(is_float ? Method::Gptq : Method::Nearest);
    if (job_.method == Method::Gptq && !is_float) {
      throw Error("{} has weights that are already quantized, so --method gptq cannot apply", source.name())
          .with_kind(ErrorKind::Usage);
    }
    if (has_text) job_.windows = parse_calibration(text, options.calibration, model_.codec, users_share(), reporter);

    Provenance& provenance = model_.provenance = source.provenance();
    model_.recipe = job_.recipe;
    provenance.recipe = job_.recipe.text();
    provenance.came_quantized = !is_float;
    provenance.method = kMethods.name_of(job_.method);
    provenance.calibration = (has_text ? options.calibration.filename().string() + " and " : "") +
                             (model_.graph.is_embedder() ? "built-in text" : "the model's own text");
    if (!model_.tower) return;
    provenance.calibration += options.pictures.empty()
                                  ? "; painted pictures"
                                  : "; the pictures in " + fs::canonical(options.pictures).filename().string();
  }

  Quantized& model() { return model_; }

  /// Of all inputs, while no pass has run yet.
  std::string fingerprint_inputs() const {
    std::string all;
    const TemporaryFolder folder;
    for (const std::string& name : model_.codec.save(folder.path())) all += hash_text(read_file(folder.path() / name));
    if (model_.tower) all += fingerprint(model_.tower->graph, tower_job()) + format_document(model_.tower->images);
    return text_fingerprint(all);
  }

  /// Both run the passes up to `last`. The tower `records` its float outputs here, once they fit the text model's
  /// basis.
  void quantize_tower(Pass last, const fs::path& journals, const WeightStore& store, bool records) {
    auto& [graph, images, reference] = model_.tower.value();
    const QuantizeJob job = tower_job();
    tower_fingerprint_ = fingerprint(graph, job);
    const Journal journal(journals / component_file(Component::Vision, "weights"), tower_fingerprint_, reporter_);
    if (job.method == Method::Gptq && can_rotate_stream(model_.graph)) rotate_embeddings(graph, store, pool_);
    if (records && graph.is_all_float()) reference = record_embeddings(*model_.tower, pool_, reporter_);
    Steps steps(reporter_, {1, 20});
    graph = quantize_graph(graph, job, store, journal, pool_, steps, Pass::Rotate, Pass::Rotate);
    steps.next();
    finish(graph, reference, &images, job, last, journal, store, steps);
  }

  void quantize_text(Pass last, const fs::path& journals, const WeightStore& store) {
    Graph& graph = model_.graph;
    const Journal journal(journals / "weights", text_fingerprint(tower_fingerprint_), reporter_);
    const CalibrationSize rest = {text_size().windows - static_cast<int>(job_.windows.size()), text_size().rows};
    const auto time_of = [&](Pass pass) { return expected_time(pass, graph, job_, text_size().windows); };
    Steps steps(reporter_,
                {static_cast<double>(rest.windows), time_of(Pass::Rotate),
                 time_of(Pass::Balance) + time_of(Pass::Round) + time_of(Pass::Calibrate) + time_of(Pass::Narrow)});
    if (last > Pass::Rotate) {
      std::ranges::move(graph.is_embedder() ? joined_openings(model_.codec, rest)
                                            : sample_calibration(graph, model_.codec, rest, journal, pool_, steps),
                        std::back_inserter(job_.windows));
      if (graph.is_embedder()) end_in_pooled_token(job_.windows, model_.codec);
    }
    steps.next();
    graph = quantize_graph(graph, job_, store, journal, pool_, steps, Pass::Rotate, Pass::Rotate);
    if (model_.tower && last > Pass::Rotate) add_questions(steps);
    steps.next();
    finish(graph, model_.reference, nullptr, job_, last, journal, store, steps);
  }

 private:
  /// The graphs have no data yet.
  static Quantized outline_components(Source& source) {
    const Config config = source.final_config();
    Quantized model{describe_model(config).graph, source.codec()};
    if (const auto images = source.image_settings())
      model.tower = {describe_tower(config).value().blueprint.graph, *images};
    return model;
  }

  void read_weights(const Checkpoint& checkpoint) {
    model_.graph = import_model(checkpoint, reporter_);
    if (model_.tower) model_.tower->graph = import_tower(checkpoint, reporter_);
  }

  CalibrationSize text_size() const {
    const CalibrationSize usual = calibration_size(model_.graph, job_.recipe, job_.method);
    if (!calibration_tokens_) return usual;
    const int windows = std::max(2, (*calibration_tokens_ + usual.rows - 1) / usual.rows);
    return {windows, *calibration_tokens_ / windows};
  }

  /// Fitted to one kind of text alone, a model can be twice as far off on other kinds. So it writes the rest itself.
  CalibrationSize users_share() const { return {text_size().windows / 2, text_size().rows}; }

  std::string text_fingerprint(std::string_view earlier) const {
    return fingerprint(model_.graph, job_, fmt::format("{} {} {}", text_size().windows, text_size().rows, earlier));
  }

  QuantizeJob tower_job() const {
    const ImageSettings& images = model_.tower.value().images;
    return {job_.recipe, job_.method, tile_windows(pictures_.own, images), tile_windows(pictures_.others, images)};
  }

  void add_questions(Reporter& reporter) {
    const Vision vision = vision_on_cpu(*model_.tower, pool_);
    const std::vector<Window> own = question_windows(pictures_.own, vision, model_.graph, model_.codec, reporter);
    job_.windows.insert(job_.windows.end(), own.begin(), own.end());
    job_.openings.insert(job_.openings.end(), own.begin(), own.end());
    std::ranges::move(question_windows(pictures_.others, vision, model_.graph, model_.codec, reporter),
                      std::back_inserter(job_.openings));
  }

  /// The passes behind the rotation.
  void finish(Graph& graph, std::optional<Reference>& reference, const ImageSettings* images, const QuantizeJob& job,
              Pass last, const Journal& journal, const WeightStore& store, Reporter& reporter) {
    const auto time_of = [&](Pass pass) { return expected_time(pass, graph, job, job.windows.size()); };
    Steps steps(reporter,
                {time_of(Pass::Balance), time_of(Pass::Round) + time_of(Pass::Calibrate) + time_of(Pass::Narrow), 2});
    const Graph unrounded =
        quantize_graph(graph, job, store, journal, pool_, steps, Pass::Balance, std::min(last, Pass::Balance));
    steps.next();
    graph = quantize_graph(unrounded, job, store, journal, pool_, steps, Pass::Round, last);
    steps.next();
    if (reference)
      sketch_float_ops(graph, attach_adapters(unrounded, WeightFormat::Float), passage_of(*reference, images),
                       *reference, pool_, steps);
  }

  ThreadPool& pool_;
  Reporter& reporter_;
  std::optional<int> calibration_tokens_;
  QuantizeJob job_;  // of the text model; with only the user's windows until it has written its own
  Quantized model_;
  CalibrationPictures pictures_;
  std::string tower_fingerprint_;
};

void write_component(Component component, const Graph& graph, const std::optional<Reference>& reference,
                     const Recipe& recipe, const PackageWriter& writer, Reporter& reporter) {
  if (const std::vector<ValueId> wide = kept_at_16_bits(graph); !wide.empty()) {
    reporter.note("these keep 16-bit activations:\n" + join(summarize_nodes(graph, wide), "\n"));
  } else if (recipe.activation_kl > 0) {
    reporter.note(
        fmt::format("all activations {}keep 16 bits: no linear has int8 weights and stays within activation_kl",
                    component == Component::Vision ? "of the vision tower " : ""));
  }
  if (reference) reference->write(writer.file(component_file(component, kReferenceFile)));
  write_graph(graph, writer.folder(), component);
}

}  // namespace

Vision vision_on_cpu(const QuantizedTower& tower, ThreadPool& pool) {
  return {tower.images, [&](Reporter& /*reporter*/) { return make_cpu_model(tower.graph, pool); }};
}

Quantized quantize(Source& source, const QuantizeOptions& options, PackageWriter& writer, ThreadPool& pool,
                   Reporter& reporter, const EarlierResult& earlier) {
  Steps steps(reporter, {0, source.image_settings() ? kTowerOverText : 0, 1});
  Quantizer quantizer(source, options, pool, steps);
  auto& [graph, codec, reference, provenance, recipe, tower, inputs] = quantizer.model();
  inputs = quantizer.fingerprint_inputs() + (options.allow_incoherent ? " incoherent" : "");
  if (std::optional<Quantized> taken = earlier ? earlier(inputs) : std::nullopt) {
    provenance.incoherent = taken->provenance.incoherent;
    taken->provenance = provenance;  // the same files may have other names by now
    taken->fingerprint = inputs;
    return std::move(*taken);
  }
  const std::optional<Fault> incoherence =
      graph.is_embedder() ? find_poor_retrieval(graph, codec, pool, reporter)
                          : find_incoherence(graph, codec, !options.allow_incoherent, pool, reporter);
  if (incoherence && !options.allow_incoherent) throw FaultFound(*incoherence);
  provenance.incoherent = incoherence.has_value();
  if (graph.is_all_float()) {
    reference = record_answers(attach_adapters(graph, WeightFormat::Float), codec, pool, steps);
  } else {
    reporter.note("weights that came quantized keep their integers, so the recipe applies only to the others");
  }

  const fs::path journals = writer.claim_journal_folder();
  const WeightStore store(writer.folder());
  steps.next();
  if (tower) {
    reporter.note("quantizing the vision tower");
    quantizer.quantize_tower(Pass::Narrow, journals, store, /*records=*/true);
    write_component(Component::Vision, tower->graph, tower->reference, recipe, writer, reporter);
    write_file(writer.file(component_file(Component::Vision, kImageSettingsFile)), format_document(tower->images));
    reporter.note("quantizing the text model");
  }
  steps.next();
  quantizer.quantize_text(Pass::Narrow, journals, store);
  write_component(Component::Text, graph, reference, recipe, writer, reporter);
  if (const CpuSettings cpu = find_cpu_settings(graph, codec, pool, reporter); cpu.kv_bits != CpuSettings().kv_bits)
    write_file(writer.file(kCpuSettingsFile), format_document(cpu));
  codec.save(writer.folder());
  return std::move(quantizer.model());
}

void QuantizeOptions::calibrate_on(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (has_image_suffix(path) && !fs::is_directory(path))
      throw Error("--calibration takes a folder of pictures, but {} is a single one", path).with_kind(ErrorKind::Usage);
    fs::path& place = fs::is_directory(path) ? pictures : calibration;
    if (!place.empty()) throw Error("--calibration takes at most one file and one folder").with_kind(ErrorKind::Usage);
    place = path;
  }
}

void note_unmeasured_activations(const Graph& graph, Reporter& reporter) {
  if (kept_at_16_bits(graph).empty()) return;
  reporter.note("this KL is the CPU's, without the NPU's 8-bit activations; `hexlm eval --backend emulator` has them");
}

Json write_package(Source& source, const QuantizeOptions& options, const fs::path& folder, ThreadPool& pool,
                   Reporter& reporter) {
  PackageWriter writer(folder);
  Steps steps(reporter, {options.names_draft() ? kDraftOverText : 0, 1});
  std::optional<Package> draft;
  if (options.names_draft()) {
    source.final_config();  // what is wrong with the model is refused before the draft model's long work
    const TextCodec codec = source.codec();
    draft = DraftModel(options.draft_model, &codec, steps).quantized(options, writer, pool, steps);
  }
  steps.next();
  const Quantized model = quantize(source, options, writer, pool, steps);
  write_draft(draft ? &*draft : nullptr, writer);
  Json kl;
  Json cosine;
  Json adapters = Json::array();
  if (model.reference) {
    const std::unique_ptr<Model> cpu = make_cpu_model(model.graph, pool);
    const Agreement agreement = model.reference->logits.compare(*cpu, reporter);
    for (size_t i = 0; i < model.graph.adapters.size(); ++i)
      adapters.push_back(
          {{"name", model.graph.adapters[i].name}, {"kl", model.reference->adapters[i].compare(*cpu, reporter).kl}});
    if (model.graph.is_embedder()) {
      cosine = agreement.cosine;
    } else {
      kl = agreement.kl;
    }
    note_unmeasured_activations(model.graph, reporter);
  }
  writer.commit(model.provenance, reporter);
  uint64_t bytes = fs::file_size(folder / kManifestFile);
  const Package package(folder);
  for (const auto& entry : package.manifest().files) bytes += entry.second.bytes;
  return {{"package", folder.string()},
          {"bytes", bytes},
          {"kl", kl},
          {"cosine", cosine},
          {"adapters", adapters},
          {"kept_at_16_bits", names_of(model.graph, kept_at_16_bits(model.graph))}};
}

Graph graph_after(Pass pass, Component component, Source& source, const QuantizeOptions& options, ThreadPool& pool,
                  Reporter& reporter) {
  if (component == Component::Vision) source.require_vision();
  if (const Package* package = source.package()) {
    if (pass >= Pass::Narrow) return (component == Component::Vision ? package->vision() : *package).graph();
    throw Error("{} is a package, which has been through all passes up to narrow", source.name())
        .with_hint("name its checkpoint instead: {}", package->manifest().source.model)
        .with_kind(ErrorKind::Usage);
  }
  if (pass == Pass::Import)
    return (component == Component::Vision ? import_tower : import_model)(source.checkpoint(), reporter);
  Quantizer quantizer(source, options, pool, reporter);
  const Quantized& model = quantizer.model();
  const TemporaryFolder folder;  // its files stay mapped when it goes
  const WeightStore store(folder.path());
  if (model.tower)
    quantizer.quantize_tower(component == Component::Vision ? pass : Pass::Narrow, folder.path(), store,
                             /*records=*/false);
  if (component == Component::Vision) return model.tower->graph;
  quantizer.quantize_text(pass, folder.path(), store);
  return model.graph;
}

}  // namespace hexlm
