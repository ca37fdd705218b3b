#include "deploy/device_report.hpp"

#include <fmt/format.h>

namespace hexlm::deploy {
namespace {

Json describe_model(const Package& package, const Soc* soc) {
  const Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  std::map<std::string, int64_t> weights;
  for (const Weight& weight : graph.weights)
    weights[std::string(name_of(weight.format))] += int64_t{weight.rows} * weight.columns;
  Json json = {{"layers", graph.layers()},
               {"width", graph.nodes[0].width},
               {graph.is_embedder() ? "embedding_size" : "vocabulary", graph.output_width()},
               {"weights", weights},
               {"has_experts", graph.has_experts()},
               {"has_vision", package.has_vision()},
               {"build", nullptr}};
  if (std::ranges::count(package.socs(), soc) == 0 || !package.has_part(soc->name)) return json;
  const NpuBuild build = package.build(*soc, graph);
  Json& own = json["build"] = {{"qnn_version", build.qnn_version},
                               {"context", build.program.context},
                               {"graphs", build.program.launches().size()}};
  for (int binary = 0; binary < build.program.binaries; ++binary)
    own["binary_bytes"].push_back(package.manifest().files.at(binary_file(soc->name, binary)).bytes);
  return json;
}

}  // namespace

void DeviceReport::describe(const Package& package, const DeviceFacts& device) {
  json_["device"] = {{"platform", name_of(device.platform)}, {"product", device.product},
                     {"api_level", device.api_level},        {"soc", device.soc_name},
                     {"memory_bytes", device.memory_bytes},  {"page_bytes", device.page_bytes}};
  json_["model"] = describe_model(package, device.soc);
}

void DeviceReport::hide_path(const fs::path& path) {
  if (!path.has_relative_path()) return;
  for (const fs::path& form : {path, fs::absolute(path), fs::weakly_canonical(path)})
    hide((form / "").parent_path().string(), "path");
}

void DeviceReport::hide(const std::string& text, std::string_view label) {
  if (!text.empty()) hidden_[text] = fmt::format("<{}>", label);
}

std::string DeviceReport::without_names(std::string text) const {
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = 0; at < text.size(); ++at) {
    // Backwards, so that of a path and its beginning the path is found.
    const auto found = std::find_if(hidden_.rbegin(), hidden_.rend(), [&](const auto& entry) {
      return text.compare(at, entry.first.size(), entry.first) == 0 && !is_in_word(at - 1) &&
             !is_in_word(at + entry.first.size());
    });
    if (found == hidden_.rend()) continue;
    text.replace(at, found->first.size(), found->second);
    at += found->second.size() - 1;
  }
  return text;
}

void DeviceReport::add(const std::string& key, const ShellResult& output) {
  Json& entry = json_[key] = {{"status", output.status}, {"result", nullptr}, {"messages", Json::array()}};
  for (const std::string& line : lines_of(output.text)) {
    const Json result = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (result.is_object() && output.status == 0) {
      entry["result"] = result;
    } else {
      entry["messages"].push_back(without_names(line));
    }
  }
}

void DeviceReport::add_error(const std::exception& error) { json_["error"] = without_names(error.what()); }

void DeviceReport::write(const fs::path& path) const { write_file(path, format_json(json_) + "\n"); }

}  // namespace hexlm::deploy
