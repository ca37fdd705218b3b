#include <nlohmann/json.hpp>

#include "api/bridge.hpp"
#include "base/strings.hpp"
#include "cli/tools/commands.hpp"
#include "formats/records.hpp"
#include "image/image.hpp"
#include "image/layout.hpp"
#include "models/families.hpp"
#include "models/import.hpp"
#include "package/manifest.hpp"
#include "quant/passes/passes.hpp"
#include "toolchain/float_model.hpp"
#include "verify/scoring/score.hpp"

namespace hexlm::cli {
namespace {

/// The float model to compare with, or null if a package's source is not to be had.
/// With --adapter, it is the reference that --base goes with.
SourceOptions named_reference(const ToolArguments& arguments) {
  return {.model = arguments.compile.reference,
          .base = arguments.task().adapter.empty() ? "" : arguments.source().base};
}

std::unique_ptr<Model> open_reference(const ToolArguments& arguments, Source& tested, ThreadPool& pool,
                                      Console& console) {
  if (arguments.compile.reference.empty() && tested.package() == nullptr)
    return open_float_model(tested, pool, console);
  if (!arguments.compile.reference.empty()) {
    Source given(named_reference(arguments), console);
    std::unique_ptr<Model> model = open_float_model(given, pool, console);
    if (arguments.by_tensor && tested.package() != nullptr) require_source_of(*tested.package(), *model, console);
    return model;
  }
  try {
    Source source(origin_of(*tested.package()), console);
    std::unique_ptr<Model> model = open_float_model(source, pool, console);
    require_source_of(*tested.package(), *model, console);
    return model;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    console.note(fmt::format(
        "there is no KL divergence without --reference, since the package's source cannot serve: {}", error.what()));
    return nullptr;
  }
}

std::vector<Exercise> parse_exercises(const std::string& text, const ToolArguments& arguments, const TextCodec& codec,
                                      int context, Reporter& reporter) {
  if (arguments.chat_file.empty()) {
    if (arguments.window_rows > context) {
      throw Error("a window has {} tokens, but the context holds {}", arguments.window_rows, context)
          .with_hint("use a smaller --window.");
    }
    return text_exercises(codec, text, arguments.window_rows, arguments.windows);
  }
  std::vector<Exercise> exercises;
  int number = 0;
  for (const std::string& record : split_records(text, arguments.chat_file)) {
    const std::string place = fmt::format("{}: record {}", arguments.chat_file, ++number);
    for (Exercise& turn : chat_exercises(codec, parse_messages(record, place), parse_tools(record, place), reporter)) {
      if (std::ssize(turn.tokens) > context)
        throw Error("{} has {} tokens, but the context holds {}", place, turn.tokens.size(), context);
      exercises.push_back(std::move(turn));
    }
    if (arguments.windows > 0 && std::ssize(exercises) >= arguments.windows) break;
  }
  if (exercises.empty()) throw Error("{} holds no conversation with a turn of the assistant", arguments.chat_file);
  if (arguments.windows > 0) exercises.resize(std::min<size_t>(exercises.size(), arguments.windows));
  return exercises;
}

/// The text has the tensors that matter most, and the JSON all.
void describe_attribution(const Attribution& attribution, Json& json, std::string& text) {
  constexpr size_t kShownTensors = 20;
  json["weights_kl"] = attribution.kl;
  json["tensors"] = Json::array();
  text += fmt::format("\n\nThe weights alone cause a KL of {:.4f}, of which:", attribution.kl);
  double rest = 0;
  double untraced = attribution.kl;
  for (const auto& [tensor, format, bytes, kl] : attribution.tensors) {
    json["tensors"].push_back({{"name", tensor}, {"format", name_of(format)}, {"bytes", bytes}, {"kl", kl}});
    untraced -= kl;
    if (json["tensors"].size() > kShownTensors) {
      rest += kl;
    } else {
      text += fmt::format("\n  {:8.5f}  {:7} {:>9}  {}", kl, name_of(format), format_bytes(bytes), tensor);
    }
  }
  if (attribution.tensors.size() > kShownTensors)
    text += fmt::format("\n  {:8.5f}  {} more, which --json lists", rest, attribution.tensors.size() - kShownTensors);
  text += fmt::format(
      "\n  {:8.5f}  not traced: errors that amplify one another, and all that pass through experts or routers",
      untraced);
}

/// The mean cosine of each picture's embeddings with those of the float tower.
void compare_embeddings(const ToolArguments& arguments, Source& source, Console& console) {
  Engine engine(find_supplier(arguments.model, arguments.load, console), arguments.open().load, arguments.load.threads,
                console);
  ThreadPool& pool = engine.pool();
  const Vision* tested = &engine.vision(console);
  const Package* package = source.package();
  Source origin(!arguments.compile.reference.empty() ? SourceOptions{arguments.compile.reference}
                : package != nullptr                 ? origin_of(*package)
                                                     : arguments.source(),
                console);
  const ImageSettings settings = origin.require_vision();
  Graph tower = import_tower(origin.checkpoint(), console);
  if (package != nullptr && package->manifest().source.method == kMethods.name_of(Method::Gptq) &&
      can_rotate_stream(import_model(origin.checkpoint(), console)))
    rotate_embeddings(tower, WeightStore(fs::temp_directory_path()), pool);
  const Vision exact(settings,
                     [&](Reporter& /*reporter*/) { return make_cpu_model(tower, pool, {.float_activations = true}); });

  Json json = {{"backend", tested->tower(console).backend()}};
  std::string lines;
  double mean = 0;
  for (const std::string& file : arguments.images) {
    const Image image = read_image(file);
    const std::shared_ptr<Picture> picture = tested->prepare(image, arguments.chat.max_image_tokens, console);
    Picture same(exact, picture->layout(), cut_into_tiles(image, picture->layout(), settings));
    const double cosine = mean_cosine(picture->embeddings(console), same.embeddings(console));
    mean += cosine / static_cast<double>(arguments.images.size());
    json["images"].push_back({{"file", file}, {"tokens", picture->layout().tokens()}, {"cosine", cosine}});
    lines += fmt::format("{:.5f}  {}\n", cosine, file);
  }
  json["cosine"] = mean;
  print_result(arguments, console, json,
               fmt::format("{}{:.5f}  is the mean cosine with the float tower's embeddings\n", lines, mean));
}

/// Prints the answers that differ from the float model's.
void check_task(const ToolArguments& arguments, Source& source, ThreadPool& pool, Console& console) {
  if (arguments.open().weights == WeightsChoice::Float && arguments.compile.reference.empty())
    throw Error("with --weights float, --check would compare the float model with itself").with_kind(ErrorKind::Usage);
  if (!fs::exists(arguments.model)) {  // a bad file is refused before any weights are downloaded
    const Task unasked(arguments.task(), source.codec(), source.image_settings(),
                       describe_model(source.config()).graph.max_context, Reporter::silent());
  }
  std::unique_ptr<Model> model = open_model(source, arguments.open(), pool, console);
  const std::string backend(model->backend());
  const Task task =
      prepare_task(arguments.task(), source, named_reference(arguments), model->max_context(), pool, console);
  const auto tested = [&](Component component) {
    return component == Component::Text ? std::move(model)
                                        : open_model(source, arguments.open(), pool, console, component);
  };
  const TaskResult result = task.ask(tested, console);

  std::string text;
  const auto on_one_line = [](const std::string& lines) { return format_json(Json(lines), -1); };
  for (const TaskResult::Row& row : result.rows) {
    if (!row.has_changed) continue;
    text += fmt::format("record {}: {}\n{}\n", row.record, on_one_line(row.prompt),
                        format_table({{"float", on_one_line(row.in_float)}, {backend, on_one_line(row.built)}}));
  }
  print_result(arguments, console, {{"backend", backend}, {"check", task_json(result)}},
               fmt::format("{}On {}, {}\n", text, backend, result.summary()));
  if (result.passes()) return;
  const auto on_cpu = [&](Component component) {
    return open_model(source, {.load = {.backend = BackendChoice::Cpu}}, pool, console, component);
  };
  throw FaultFound(result.fault(backend == "cpu" ? result.changed() : task.ask(on_cpu, console).changed()));
}

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

}  // namespace

void eval_command(const ToolArguments& arguments, Console& console) {
  if (arguments.text_file.empty() && arguments.chat_file.empty() && arguments.images.empty() &&
      arguments.task().file.empty())
    throw Error("--text, --chat, --image or --check is required").with_kind(ErrorKind::Usage);
  SourceOptions tested = arguments.source();
  if (!arguments.task().adapter.empty()) tested.base.clear();
  Source source(tested, console);
  if (!arguments.images.empty()) return compare_embeddings(arguments, source, console);
  ThreadPool pool(arguments.load.threads);
  if (!arguments.task().file.empty()) return check_task(arguments, source, pool, console);
  const std::string input = read_text(arguments.chat_file.empty() ? arguments.text_file : arguments.chat_file);
  // What is wrong with the text is refused before any weights are downloaded.
  if (!fs::exists(arguments.model))
    parse_exercises(input, arguments, source.codec(), describe_model(source.config()).graph.max_context,
                    Reporter::silent());
  const std::unique_ptr<Model> model = open_model(source, arguments.open(), pool, console);
  const std::vector<Exercise> exercises =
      parse_exercises(input, arguments, source.codec(), model->max_context(), console);
  if (std::ssize(exercises) < arguments.windows) {
    console.note(
        fmt::format("the text has only {} of the {} windows that were asked for", exercises.size(), arguments.windows));
  }
  if (model->backend() == "cpu") note_unmeasured_activations(model->graph(), console);
  const bool is_own_reference = arguments.open().weights == WeightsChoice::Float && arguments.compile.reference.empty();
  const std::unique_ptr<Model> reference =
      is_own_reference ? nullptr : open_reference(arguments, source, pool, console);
  if (arguments.by_tensor && !model->graph().adapters.empty())
    throw Error("--tensors does not take a package with adapters")
        .with_hint("quantize its model without them; the weights are the same.");
  if (arguments.by_tensor && !reference)
    throw Error("--tensors needs quantized weights, and the model that they were made from as --reference");
  const Score result = score(*model, is_own_reference ? model.get() : reference.get(), exercises, console,
                             model->graph().find_adapter(arguments.task().adapter));

  std::string text = fmt::format("{} tokens in {} windows, on {}\nperplexity  {:.3f}", result.tokens, exercises.size(),
                                 model->backend(), result.perplexity);
  if (reference)
    text += fmt::format(" (reference: {:.3f})\nKL          {:.4f}\ntop-1       {:.3f}", *result.reference_perplexity,
                        *result.kl, *result.top1);
  Json json = {{"perplexity", result.perplexity}, {"reference_perplexity", or_null(result.reference_perplexity)},
               {"kl", or_null(result.kl)},        {"top1", or_null(result.top1)},
               {"tokens", result.tokens},         {"chunks", exercises.size()},
               {"backend", model->backend()}};
  if (arguments.by_tensor) {
    constexpr size_t kTracedWindows = 8;  // each costs five times as much as scoring it
    const std::span traced = std::span(exercises).first(std::min(kTracedWindows, exercises.size()));
    // The NPU's model holds no weights of its own.
    const Graph quantized = source.package() != nullptr ? source.package()->graph() : model->graph();
    describe_attribution(attribute_divergence(quantized, reference->graph(), traced,
                                              WeightStore(environment("TMPDIR").value_or("/tmp")), pool, console),
                         json, text);
  }
  print_result(arguments, console, json, text + "\n");
}

}  // namespace hexlm::cli
