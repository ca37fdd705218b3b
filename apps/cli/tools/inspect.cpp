#include <nlohmann/json.hpp>

#include "base/functional.hpp"
#include "base/strings.hpp"
#include "cli/facts.hpp"
#include "cli/tools/commands.hpp"
#include "compiler/lower.hpp"
#include "formats/mllm/mllm.hpp"
#include "graph/print.hpp"
#include "models/families.hpp"
#include "models/import.hpp"
#include "quant/passes/passes.hpp"

namespace hexlm::cli {
namespace {

struct Description : Facts {
  std::optional<Graph> tower;

  void add_nodes(const std::string& key, const Graph& graph, const std::vector<ValueId>& ids) {
    if (!ids.empty()) add(key, {}, join(summarize_nodes(graph, ids), fmt::format("\n{:16}", "")));
    json[key] = names_of(graph, ids);
  }
};

void describe_graph(const Graph& graph, Description& out) {
  out.add("family", graph.family);
  out.add("layers", graph.layers());
  out.add("hidden_size", graph.hidden_size());
  if (const std::vector<ValueId> nodes = graph.attention_nodes(); !nodes.empty()) {
    const Attention& op = *graph.nodes[nodes.front()].as<Attention>();
    out.add("heads", {{"query", op.heads}, {"kv", op.kv_heads}, {"width", op.head_dim}},
            fmt::format("{} of {} channels, over {} KV heads", op.heads, op.head_dim, op.kv_heads));
  }
  out.add(graph.is_embedder() ? "embedding_size" : "vocabulary", graph.output_width());
  out.add("max_context", graph.max_context);
  int64_t parameters = 0;
  std::map<std::string, uint64_t> bytes;
  for (const Weight& weight : graph.weights) {
    parameters += int64_t{weight.rows} * weight.columns;
    bytes[std::string(name_of(weight.format))] += weight.data.data.size();
  }
  std::vector<std::string> sizes;
  sizes.reserve(bytes.size());
  for (const auto& [format, size] : bytes) sizes.push_back(fmt::format("{} {}", format_bytes(size), format));
  out.add("parameters", parameters);
  if (graph.weights.front().loaded()) out.add("weights", bytes, format_list(sizes));
}

void describe_vision(const Graph& tower, Description& out) {
  Description own;
  describe_graph(tower, own);
  for (const char* key : {"family", "vocabulary", "max_context"}) own.json.erase(key);
  out.add("vision", own.json,
          fmt::format("a tower of {} layers of {} channels, with {} parameters", tower.layers(), tower.hidden_size(),
                      own.json["parameters"].dump()));
  out.tower = tower;
}

void describe_draft(const Package& draft, Description& out) {
  Description own;
  describe_graph(draft.graph(), own);
  const std::vector socs = map_to_vector(draft.socs(), [](const Soc* soc) { return std::string(soc->name); });
  own.json["builds"] = socs;
  out.add("draft_model", own.json,
          fmt::format("{} parameters, built for {}", own.json["parameters"].dump(),
                      socs.empty() ? "no NPU" : format_list(socs)));
}

Graph describe_package(const Package& package, Description& out) {
  const Provenance& origin = package.manifest().source;
  out.add("kind", "package");
  out.add("source", origin.model);
  if (!origin.revision.empty()) out.add("revision", origin.revision);
  out.add("recipe", (origin.came_quantized ? "as imported; the rest " : "") + origin.recipe);
  out.add("method", origin.method);
  out.add("calibration", origin.calibration);
  if (origin.incoherent) out.add("incoherent", true, "in float; admitted by --allow-incoherent");
  Graph graph = package.graph();
  describe_graph(graph, out);
  if (const std::vector names = map_to_vector(graph.adapters, std::mem_fn(&Adapter::name)); !names.empty())
    out.add("adapters", names, format_list(names));
  if (package.has_vision()) describe_vision(package.vision().graph(), out);
  if (package.has_draft()) describe_draft(package.draft(), out);
  out.add("cpu_kv_bits", package.cpu_settings().kv_bits);
  std::vector<ValueId> in_int8;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const auto is_int8 = [&](WeightId weight) { return graph.weights[weight].format == WeightFormat::Int8; };
    if (std::ranges::any_of(weights_of(graph.nodes[id].op), is_int8)) in_int8.push_back(id);
  }
  out.add_nodes("int8_weights", graph, in_int8);
  out.add_nodes("kept_at_16_bits", graph, kept_at_16_bits(graph));
  Json builds = Json::array();
  std::vector<std::string> lines;
  for (const Soc* soc : package.socs()) {
    const NpuBuild build = package.build(*soc, graph);
    builds.push_back({{"soc", soc->name},
                      {"context", build.program.context},
                      {"binaries", build.program.binaries},
                      {"qnn_version", build.qnn_version}});
    lines.push_back(fmt::format("{} (context {}, QNN {})", soc->name, build.program.context, build.qnn_version));
  }
  out.add("builds", builds, lines.empty() ? "none" : format_list(lines));
  return graph;
}

Graph describe_checkpoint(const Checkpoint& checkpoint, Description& out, Console& console) {
  out.add("kind", is_mllm(checkpoint.path()) ? "mllm" : "checkpoint");
  std::map<std::string, int> counts;
  for (const std::string& name : checkpoint.names()) ++counts[checkpoint.storage_of(name)];
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [storage, count] : counts) kinds.push_back(fmt::format("{} {}", count, storage));
  out.add("tensors", counts, format_list(kinds));
  Graph graph = import_model(checkpoint, console);
  describe_graph(graph, out);
  if (describe_tower(checkpoint.config())) describe_vision(import_tower(checkpoint, console), out);
  return graph;
}

Graph describe_config(const fs::path& path, Description& out) {
  const Config config = Config::load(path);
  Blueprint blueprint = describe_model(config);
  out.add("kind", "config");
  describe_graph(blueprint.graph, out);
  Json shapes;
  for (const WeightSource& source : blueprint.sources) shapes[source.tensor] = source.shape();
  if (const auto tower = describe_tower(config)) {
    describe_vision(tower->blueprint.graph, out);
    for (const WeightSource& source : tower->blueprint.sources) shapes[source.tensor] = source.shape();
  }
  shapes.erase("");  // of an identity
  out.add("shapes", shapes, fmt::format("of {} tensors, which --json lists", shapes.size()));
  return std::move(blueprint.graph);
}

Graph describe_source(const SourceOptions& options, Description& out, Console& console) {
  const fs::path path = options.model;
  if (path.extension() == ".json" && fs::is_regular_file(path)) return describe_config(path, out);
  Source source(options, console);
  return source.package() != nullptr ? describe_package(*source.package(), out)
                                     : describe_checkpoint(source.checkpoint(), out, console);
}

std::string format_after(Pass pass, const ToolArguments& arguments, Console& console) {
  Source source(arguments.source(), console);
  ThreadPool pool(arguments.load.threads);
  const Graph graph = graph_after(pass, arguments.of_tower ? Component::Vision : Component::Text, source,
                                  arguments.compile.quantize, pool, console);
  if (!arguments.after_lowering) return format_with_encodings(graph);
  LoadOptions options = arguments.open().load;
  options.backend = BackendChoice::Emulator;
  const Package* package = source.package();
  const bool has_build = package != nullptr && !(package->socs().empty() && options.soc.empty());
  if (!has_build || arguments.after_lowering != LoweringPass::Schedule) {
    if (has_build)
      console.note("a build keeps only the last pass's graphs, so these are lowered anew in the default layout");
    return format_lowered(lower(graph, make_plan(graph, {}), *arguments.after_lowering), graph.weights);
  }
  const Soc& soc = choose_soc(*package, options);
  const Package own = arguments.of_tower ? package->vision() : *package;
  return format_lowered({own.build(soc, graph).program, own.static_graphs(soc, graph)}, graph.weights);
}

}  // namespace

void inspect_command(const ToolArguments& arguments, Console& console) {
  const fs::path path = arguments.model;
  if (fs::is_regular_file(path) && may_be_context_binary(path)) return inspect_binary(arguments, console);
  Description out;
  const Graph graph = describe_source(arguments.source(), out, console);
  if (arguments.compile.quantize.changes_weights() && (!arguments.after || out.json["kind"] == "package")) {
    throw Error("--recipe, --method and --calibration go only with a checkpoint and --after")
        .with_kind(ErrorKind::Usage);
  }
  if (!arguments.load.soc.empty() &&
      arguments.after_lowering.value_or(LoweringPass::Schedule) != LoweringPass::Schedule)
    throw Error("--soc goes with --after lower: a package keeps only the last pass's graphs")
        .with_kind(ErrorKind::Usage);
  if (arguments.of_tower && !out.tower) throw Error("{} has no vision tower", path.string());
  if (arguments.print_graph || arguments.after || arguments.of_tower) {
    const std::string text = arguments.after ? format_after(*arguments.after, arguments, console)
                                             : format_with_encodings(arguments.of_tower ? *out.tower : graph);
    out.json["graph"] = text;
    out.text += "\n" + text;
  }
  print_result(arguments, console, out.json, out.text);
}

}  // namespace hexlm::cli
