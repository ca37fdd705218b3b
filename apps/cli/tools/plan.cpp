#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/tools/commands.hpp"
#include "compiler/limits.hpp"

namespace hexlm::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

Forecast make_forecast(const ToolArguments& arguments, std::string& soc, Console& console) {
  const fs::path path = arguments.model;
  std::optional<Source> source;
  if (path.extension() != ".json" || !fs::is_regular_file(path)) source.emplace(arguments.source(), console);
  const Package* package = source ? source->package() : nullptr;
  CompileOptions options = compile_options(arguments, console);
  options.estimates = arguments.plan_estimates;
  soc = find_soc(options.soc).name;
  if (package != nullptr) return forecast(*package, options, ThreadPool(arguments.load.threads).size(), console);
  if (options.estimates) {
    throw Error("--estimate needs a package, but {} is none", arguments.model)
        .with_hint("`hexlm quantize` with --method nearest writes one quickly.")
        .with_kind(ErrorKind::Usage);
  }
  return forecast(source ? source->config() : Config::load(path), options);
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

}  // namespace

void plan_command(const ToolArguments& arguments, Console& console) {
  std::string soc;
  const Forecast forecast = make_forecast(arguments, soc, console);
  const Plan& plan = forecast.plan;
  for (const std::string& note : plan.notes) console.note(note);
  Json json = {{"soc", soc}, {"context", plan.layout.context}, {"loader_megabytes", plan.loader_megabytes}};
  std::string text = fmt::format("Predicted for {}:\n\n", soc);
  text += describe_shards(forecast, json["contexts"]) + "\n";
  text += describe_lengths(forecast, json["lengths"]) + "\n";
  text += fmt::format("  The graphs take {} of the loader's {} MiB.\n", plan.loader_megabytes, kMaxLoaderMegabytes);
  if (forecast.estimate) {
    json["estimate"] = estimate_json(*forecast.estimate);
    text += "\n" + format_table(estimate_table(*forecast.estimate)) + "\n" + describe_cycles(*forecast.estimate);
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
  print_result(arguments, console, json, text);
}

}  // namespace hexlm::cli
