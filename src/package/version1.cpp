#include "package/version1.hpp"

#include <nlohmann/json.hpp>

#include "graph/ops.hpp"

namespace hexlm::version1 {

void upgrade_manifest(Json& manifest) {
  constexpr std::string_view kImported = "as imported; the rest ";
  Json& source = manifest.at("source");
  if (const auto recipe = source.value("recipe", ""); recipe.starts_with(kImported))
    source.update({{"recipe", recipe.substr(kImported.size())}, {"came_quantized", true}});
}

void upgrade_graph(Json& graph) {
  if (graph.contains("outputs")) return;
  const bool takes_tokens = graph.at("nodes").at(0).at("op").at("kind") == std::string(Embed::kName);
  graph["outputs"].push_back({{"name", takes_tokens ? kLogits : kEmbeddings}, {"value", graph["nodes"].size() - 1}});
}

/// Its caches are as long as the context, and so are rings that never come round.
void upgrade_build(Json& build) {
  Json& program = build.at("program");
  if (!program.contains("caches")) return;
  for (const Json& cache : program["caches"]) {
    Json& rings = program["states"].emplace_back(cache.at("keys"));
    for (const Json& id : cache.at("values")) rings.push_back(id);
  }
  program.erase("caches");
}

}  // namespace hexlm::version1
