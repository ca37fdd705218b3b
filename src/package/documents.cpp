#include "package/documents.hpp"

#include "package/fields.hpp"
#include "package/version1.hpp"

namespace hexlm {
namespace {

constexpr const char* kFormatName = "hexlm-package";
constexpr int kOneLine = -1;

template <class Read>
auto read_document(std::string_view text, std::string_view source, const Read& read) {
  Json json = parse_json(text, source);
  try {
    return read(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw Error("{} is damaged: {}", source, message.substr(message.find(' ') + 1));
  } catch (const Error& error) {
    throw error.within(source);
  }
}

bool stays_inside(const fs::path& path) {
  return !path.empty() && path.is_relative() && path.string() == path.lexically_normal().string() &&
         *path.begin() != ".." && *path.begin() != "." && path.has_filename() &&
         path.string().find('\0') == std::string::npos;
}

template <class... Ops>
bool is_known(std::string_view need, const std::variant<Ops...>& /*any*/) {
  return need == TileLayout::kName || ((need == Ops::kName) || ...);
}

}  // namespace

std::set<std::string> needs_of(const Graph& graph) {
  std::set<std::string> needs = {std::string(TileLayout::kName)};
  for (const Node& node : graph.nodes) needs.emplace(name_of(node.op));
  return needs;
}

std::string format_document(const Manifest& manifest) {
  Json json = manifest;
  json["format"] = kFormatName;
  json["format_version"] = kFormatVersion;
  json["written_by"] = "hexlm " HEXLM_VERSION;
  return format_json(json) + "\n";
}

Manifest parse_manifest(std::string_view text, std::string_view source) {
  return read_document(text, source, [](Json& json) {
    if (!json.is_object() || json.value("format", Json()) != kFormatName) throw Error("this is not a hexlm manifest");
    if (const Json& version = json.at("format_version");
        !version.is_number_integer() || version < 1 || version > kFormatVersion) {
      throw Error("the package has format version {}, but this hexlm reads 1 to {}", version.dump(), kFormatVersion)
          .with_hint("update hexlm.");
    }
    version1::upgrade_manifest(json);
    Json with_defaults = Manifest();
    with_defaults.merge_patch(json);
    auto manifest = with_defaults.get<Manifest>();
    for (const std::string& need : manifest.needs) {
      if (!is_known(need, Op())) refuse_unknown(need);
    }
    for (const auto& file : manifest.files) {
      if (!stays_inside(file.first)) throw Error("it lists \"{}\", which is no path inside the package", file.first);
    }
    return manifest;
  });
}

std::string format_document(const Graph& graph) {
  Json json = graph;
  json["weight_layout"] = std::string(TileLayout::kName);
  return format_json(json, kOneLine);
}

Graph parse_graph(std::string_view text, std::string_view source) {
  return read_document(text, source, [](Json& json) {
    if (const auto layout = json.at("weight_layout").get<std::string>(); layout != TileLayout::kName)
      refuse_unknown(layout);
    json.erase("weight_layout");
    version1::upgrade_graph(json);
    auto graph = json.get<Graph>();
    graph.set_nodes(std::move(graph.nodes));
    graph.check_structure();
    graph.check_adapters();
    return graph;
  });
}

std::string format_document(const ImageSettings& settings) { return format_json(settings) + "\n"; }

ImageSettings parse_image_settings(std::string_view text, std::string_view source) {
  return read_document(text, source, [](const Json& json) {
    auto settings = json.get<ImageSettings>();
    settings.check();
    return settings;
  });
}

std::string format_document(const CpuSettings& settings) { return format_json(settings) + "\n"; }

CpuSettings parse_cpu_settings(std::string_view text, std::string_view source) {
  return read_document(text, source, [](const Json& json) { return json.get<CpuSettings>(); });
}

bool NpuBuild::loads_on_pc() const {
  const auto mixes = [](const Step& step) { return std::holds_alternative<MixExperts>(step); };
  return !shared_weights && std::ranges::none_of(program.schedules.front().steps, mixes);
}

std::string format_document(const NpuBuild& build) { return format_json(build, kOneLine); }

NpuBuild parse_build(std::string_view text, std::string_view source, const Graph& graph) {
  return read_document(text, source, [&](Json& json) {
    version1::upgrade_build(json);
    auto build = json.get<NpuBuild>();
    check_program(build.program, graph);
    return build;
  });
}

std::string format_document(const std::vector<StaticGraph>& graphs) { return format_json(graphs, kOneLine); }

std::vector<StaticGraph> parse_static_graphs(std::string_view text, std::string_view source, const Graph& graph) {
  return read_document(text, source, [&](const Json& json) {
    auto graphs = json.get<std::vector<StaticGraph>>();
    for (const StaticGraph& lowered : graphs) check_shapes(lowered, graph.weights);
    if (!std::ranges::is_sorted(graphs, {}, &StaticGraph::binary)) throw Error("the graphs are out of order");
    return graphs;
  });
}

}  // namespace hexlm
