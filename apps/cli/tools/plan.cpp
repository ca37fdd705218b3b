#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/tools/commands.hpp"
#include "compiler/limits.hpp"

namespace hexlm::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

Forecast make_forecast(const ToolArguments& arguments, std::optional<Source>& source, const CompileOptions& options,
                       Console& console) {
  const Package* package = source ? source->package() : nullptr;
  if (package != nullptr) return forecast(*package, options, ThreadPool(arguments.load.threads).size(), console);
  if (options.estimates) {
    throw Error("--estimate needs a package, but {} is none", arguments.model)
        .with_hint("`hexlm quantize` with --method nearest writes one quickly.")
        .with_kind(ErrorKind::Usage);
  }
  return forecast(source ? source->config() : Config::load(arguments.model), options, console);
}

std::string describe_layers(const Shard& shard, int layers) {
  const int last = std::min(shard.end, layers) - 1;
  std::vector<std::string> parts;
  if (last >= shard.first)
    parts.push_back(last == shard.first ? std::to_string(last) : fmt::format("{} to {}", shard.first, last));
  if (shard.end > layers) parts.emplace_back("head");
  return format_list(parts);
}

std::string describe_shards(const Forecast& forecast, Json& json) {
  const int layers = forecast.outline.layers();
  Table table = {{"binary", "layers", "graphs", "size", "memory to compile"}};
  for (const Shard& shard : forecast.plan.shards) {
    table.push_back({std::to_string(json.size()), describe_layers(shard, layers), std::to_string(shard.graphs),
                     format_bytes(shard.bytes), format_bytes(shard.compiler_bytes)});
    json.push_back({{"bytes", shard.bytes},
                    {"first_layer", shard.first},
                    {"layers", std::min(shard.end, layers) - shard.first},
                    {"head", shard.end > layers},
                    {"graphs", shard.graphs},
                    {"compiler_bytes", shard.compiler_bytes}});
  }
  return format_table(table);
}

std::string describe_lengths(const Forecast& forecast, Json& json) {
  const Layout& layout = forecast.plan.layout;
  Table table = {{"context", "rows of its graphs", "KV cache", "memory on the phone"}};
  for (const PhoneMemory& memory : phone_memory(forecast.outline, forecast.plan)) {
    std::vector<int> rows;
    for (const ChunkShape& shape : layout.shapes) {
      if (shape.length() == memory.context) rows.push_back(shape.rows);
    }
    std::ranges::sort(rows);
    table.push_back({std::to_string(memory.context), fmt::format("{}", fmt::join(rows, ", ")),
                     format_bytes(memory.kv_bytes), format_bytes(memory.bytes)});
    json.push_back(
        {{"context", memory.context}, {"rows", rows}, {"kv_bytes", memory.kv_bytes}, {"memory_bytes", memory.bytes}});
  }
  return format_table(table);
}

/// As "0 to 8, 12".
std::string describe_runs(const std::vector<int>& numbers) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(last == first ? std::to_string(numbers[first])
                                 : fmt::format("{} to {}", numbers[first], numbers[last]));
  }
  return format_list(runs);
}

std::string describe_domains(const std::vector<Domain>& domains, Json& json) {
  Table table = {{"DSP domain", "binaries", "their size", "for graphs", "buffers", "of " + format_bytes(kDomainBytes)}};
  for (const auto& [binaries, draft_binaries, tower_binaries, sum] : domains) {
    std::string held = describe_runs(binaries);
    for (const auto& [owner, own] : {std::pair("draft model", draft_binaries), std::pair("tower", tower_binaries)}) {
      if (!own.empty()) held += fmt::format("{}the {}'s {}", held.empty() ? "" : "; ", owner, describe_runs(own));
    }
    table.push_back({std::to_string(json.size()), held, format_bytes(sum.bytes), format_bytes(sum.loader_bytes),
                     format_bytes(sum.buffer_bytes), format_bytes(sum.footprint())});
    json.push_back({{"binaries", binaries},
                    {"draft_binaries", draft_binaries},
                    {"vision_binaries", tower_binaries},
                    {"binary_bytes", sum.bytes},
                    {"loader_bytes", sum.loader_bytes},
                    {"buffer_bytes", sum.buffer_bytes},
                    {"bytes", sum.footprint()}});
  }
  return format_table(table);
}

std::string describe_forecast(const Forecast& forecast, const std::string& soc, Json& json) {
  const Plan& plan = forecast.plan;
  json = {{"soc", soc}, {"context", plan.layout.context}, {"loader_megabytes", plan.loader_megabytes}};
  std::string text = fmt::format("Predicted for {}:\n\n", soc);
  text += describe_shards(forecast, json["contexts"]) + "\n";
  text += describe_lengths(forecast, json["lengths"]) + "\n";
  text += describe_domains(forecast.domains, json["domains"]) + "\n";
  text += fmt::format("  The graphs take {} of the loader's {} MiB.\n", plan.loader_megabytes, kMaxLoaderMegabytes);
  if (forecast.estimate) {
    json["estimate"] = estimate_json(*forecast.estimate);
    text += "\n" + format_table(estimate_table(*forecast.estimate)) + "\n" + describe_cycles(*forecast.estimate);
  }
  if (const auto& draft = forecast.draft) {
    Json& own = json["draft_model"] = {{"loader_megabytes", draft->plan.loader_megabytes}};
    text += "\nThe draft model, which comes on top:\n\n" + describe_shards(*draft, own["contexts"]);
    text += "\n" + describe_lengths(*draft, own["lengths"]);
  }
  if (const auto& tower = forecast.vision) {
    const int64_t memory = tower_memory(tower->outline, tower->plan);
    Json& own = json["vision"] = {{"memory_bytes", memory}, {"loader_megabytes", tower->plan.loader_megabytes}};
    for (const ChunkShape& shape : tower->plan.layout.shapes) own["patches"].push_back(shape.rows);
    text += fmt::format(
        "\nThe vision tower, for {} patches:\n\n{}\n  From the first image on, it takes {} more, and {} MiB of the "
        "loader's.\n",
        fmt::join(own["patches"].get<std::vector<int>>(), ", "), describe_shards(*tower, own["contexts"]),
        format_bytes(memory), tower->plan.loader_megabytes);
    if (tower->estimate) {
      own["estimate"] = estimate_json(*tower->estimate);
      text += "\n" + format_table(estimate_table(*tower->estimate));
    }
  }
  return text;
}

}  // namespace

void plan_command(const ToolArguments& arguments, Console& console) {
  std::optional<Source> source;
  if (fs::path(arguments.model).extension() != ".json" || !fs::is_regular_file(arguments.model))
    source.emplace(arguments.source(), console);
  CompileOptions options = compile_options(arguments, console);
  options.estimates = arguments.plan_estimates;
  Json plans = Json::array();
  std::vector<std::string> texts;
  for (const Soc* soc : find_socs(options.soc)) {
    options.soc = soc->name;
    const Forecast forecast = make_forecast(arguments, source, options, console);
    for (const std::string& note : forecast.plan.notes) console.note(note);
    texts.push_back(describe_forecast(forecast, options.soc, plans.emplace_back()));
  }
  print_result(arguments, console, plans.size() == 1 ? plans.front() : Json{{"plans", plans}}, join(texts, "\n"));
}

}  // namespace hexlm::cli
