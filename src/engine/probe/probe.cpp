#include "engine/probe/probe.hpp"

#include <cmath>

#include "base/fault.hpp"
#include "base/strings.hpp"
#include "engine/probe/findings.hpp"
#include "engine/vision.hpp"
#include "npu/runner.hpp"

namespace hexlm {
namespace {

/// With the outputs, unless it is a tower.
Recording play_or_embed(const Model& model, const Script& script, Reporter& reporter) {
  if (model.graph().takes(kTokens)) return Recording::make(model, script, reporter);
  embed_tiles(model, script, reporter);
  return {script};
}

std::vector<Deviation> deviations_of(const std::vector<Sighting>& sightings, const Readings& recorded) {
  if (recorded.sketches.size() < sightings.size() * Probes::kSketchSize) throw Error("the probes are of another build");
  std::vector<Deviation> found;
  for (size_t i = 0; i < sightings.size(); ++i) {
    const std::span sketch = std::span(recorded.sketches).subspan(i * Probes::kSketchSize, Probes::kSketchSize);
    found.push_back({relative_distance(sightings[i].sketch, sketch),
                     recorded.sizes.empty() ? 0 : std::expm1(std::abs(sightings[i].size - recorded.sizes[i]))});
  }
  return found;
}

std::string binary_of(const Program& program, const std::string& graph) {
  for (const Launch* launch : program.launches()) {
    if (launch->graph == graph) return fmt::format(", in context{}.bin", launch->binary);
  }
  return "";
}

/// What goes wrong in one layer shows in all behind it, and may only there pass a limit. So this is the first layer
/// that is clearly further off than rounding explains, and in that the tensor which is furthest.
const Finding* first_telling(const std::vector<Finding>& findings, const ProbeResult& result,
                             const ProbeLimits& limits) {
  constexpr double kTellingShare = 0.8;
  const double telling_drift = limits.drift == 0 ? 0 : std::max(limits.drift / 16, result.drift / 4);
  const bool streams_fail = result.logits.kl > limits.kl || result.drift > limits.drift;
  const auto tells = [&](const Finding& finding) {
    if (finding.has_own_limit) return finding.share() > kTellingShare;
    return finding.share() > 1 || (streams_fail && finding.is_stream && finding.value > telling_drift);
  };
  const auto order = [](const Finding& finding) { return std::pair(finding.layer, -finding.share()); };
  const Finding* first = nullptr;
  for (const Finding& finding : findings) {
    if (tells(finding) && (first == nullptr || order(finding) < order(*first))) first = &finding;
  }
  return first;
}

}  // namespace

Probes record_probes(const Graph& graph, const Program& program, std::shared_ptr<Device> device, const Script& script,
                     Reporter& reporter) {
  Probes probes = {.known_chunks = graph.has_states() ? leading_rows(script) : 0};
  const auto watcher = std::make_shared<Watcher>(graph, program, std::move(device));
  const auto known = std::make_shared<KnownRows>(graph, program, probes, watcher);
  probes.logits = play_or_embed(*make_program_model("npu", graph, program, known), script, reporter);
  probes.known_rows = known->found();
  for (int kind = 0; kind < Probes::kKinds; ++kind) {
    Readings& readings = probes.readings[kind];
    for (const Sighting& sighting : watcher->sightings()[kind]) {
      readings.sketches.insert(readings.sketches.end(), sighting.sketch.begin(), sighting.sketch.end());
      readings.sizes.push_back(sighting.size);
    }
  }
  return probes;
}

Probes read_probes(const Package& package, const Soc& soc, const Graph& graph, const Program& program) {
  const fs::path path = package.file(build_file(soc.name, kProbesFile));
  Probes probes = Probes::read(path);
  if (probes.picture.has_value() != graph.takes(kPatches)) throw Error("{} is of another build", path.string());
  if (!probes.picture) return probes;
  // A build that was verified with --quick has answers for fewer tiles.
  Script& script = probes.logits.script = tile_script(graph, package.image_settings(), program, *probes.picture);
  script.resize(std::clamp<size_t>(
      probes.readings[Probes::Streams].sketches.size() / Probes::kSketchSize / (graph.layers() + 1), 1, script.size()));
  return probes;
}

Observation observe(const Probes& probes, const Graph& graph, const Program& program, std::shared_ptr<Device> device,
                    Reporter& reporter) {
  const auto watcher = std::make_shared<Watcher>(graph, program, std::move(device));
  const auto known = std::make_shared<KnownRows>(graph, program, probes, watcher);
  const std::unique_ptr<Model> model = make_program_model("npu", graph, program, known);
  Observation seen = {.known_rows = known};
  if (graph.takes(kTokens)) {
    seen.logits = probes.logits.compare(*model, reporter);
  } else {
    embed_tiles(*model, probes.logits.script, reporter);
  }
  seen.sightings = watcher->sightings();
  for (int kind = 0; kind < Probes::kKinds; ++kind) {
    const bool is_of_earlier_release = kind == Probes::Added && probes.readings[kind].sketches.empty();
    if (!is_of_earlier_release) seen.deviations[kind] = deviations_of(seen.sightings[kind], probes.readings[kind]);
  }
  return seen;
}

ProbeResult replay_probes(const Probes& probes, const Graph& graph, const Program& program,
                          std::shared_ptr<Device> device, Reporter& reporter, const ProbeLimits& limits) {
  const Observation seen = observe(probes, graph, program, std::move(device), reporter);
  const std::vector<Finding> findings = findings_of(seen, probes, limits);
  ProbeResult result = {seen.logits};
  for (const Deviation& stream : seen.deviations[Probes::Streams])
    result.drift = std::max(result.drift, stream.direction);
  for (const Deviation& rows : seen.deviations[Probes::Cached])
    result.cache_drift = std::max(result.cache_drift, rows.direction);
  for (const Finding& finding : findings) result.share_of_limit = std::max(result.share_of_limit, finding.share());
  if (result.logits.kl <= limits.kl && result.share_of_limit <= 1) return result;

  Fault fault{.kind = FaultKind::Device,
              .layer = graph.layers(),
              .remedy = "compile again with the QNN release that runs it; --backend cpu works meanwhile.",
              .in_tower = graph.takes(kPatches)};
  std::vector<std::string> evidence;
  if (const Finding* first = first_telling(findings, result, limits)) {
    fault.layer = first->layer;
    fault.graph = first->graph;
    evidence.push_back(first->describe() + binary_of(program, fault.graph));
    if (first->share() <= 1 && result.share_of_limit > 1)
      evidence.push_back(fmt::format("Behind it, a tensor is at {:.1f} times its limit", result.share_of_limit));
  }
  if (result.logits.kl > limits.kl)
    evidence.push_back(
        fmt::format("The probes' logits have a KL divergence of {:.4f} (limit {})", result.logits.kl, limits.kl));
  fault.evidence = join(evidence, ". ");
  fault.in_head = fault.layer == graph.layers();
  throw FaultFound(fault);
}

}  // namespace hexlm
