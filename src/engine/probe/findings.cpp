#include "engine/probe/findings.hpp"

#include <cmath>

namespace hexlm {
namespace {

using enum Finding::Measure;

/// A fault shows in chunk after chunk, while rounding now and then throws a single one far off. So the chunk in which a
/// tensor is furthest off gets a wider limit.
void widen_for_outliers(std::vector<Finding>& findings) {
  constexpr double kOutlierFactor = 3;
  std::map<std::pair<std::string_view, Finding::Measure>, Finding*> worst;
  for (Finding& finding : findings) {
    Finding*& known = worst[{finding.tensor, finding.measure}];
    if (known == nullptr || finding.share() > known->share()) known = &finding;
  }
  for (const auto& entry : worst) entry.second->limit *= kOutlierFactor;
}

void add_readings(const Observation& seen, const Probes& probes, Probes::Kind kind, double for_any_build,
                  std::vector<Finding>& findings) {
  const std::vector<float>& limits = probes.readings[kind].limits;
  std::vector<Finding> own;
  for (size_t i = 0; i < seen.deviations[kind].size(); ++i) {
    const Sighting& sighting = seen.sightings[kind][i];
    const auto finding = [&](Finding::Measure measure, double limit, bool is_own) {
      const Deviation& deviation = seen.deviations[kind][i];
      return Finding{measure,
                     measure == Size ? deviation.size : deviation.direction,
                     limit,
                     is_own,
                     kind == Probes::Streams,
                     sighting.layer,
                     sighting.graph,
                     sighting.tensor};
    };
    if (limits.empty() || for_any_build == 0) findings.push_back(finding(Direction, for_any_build, false));
    if (!limits.empty())
      own.insert(own.end(), {finding(Direction, limits[2 * i], true), finding(Size, limits[2 * i + 1], true)});
  }
  widen_for_outliers(own);
  findings.insert(findings.end(), own.begin(), own.end());
}

void add_known_rows(const KnownRows& rows, std::span<const float> limits, std::vector<Finding>& findings) {
  for (const KnownRows::Output& output : rows.outputs()) {
    const std::vector<float> errors = rows.errors(output);
    const std::vector<float> sizes = rows.sizes(output);
    if (limits.size() < errors.size()) throw Error("the probes are of another build");
    for (int tile = 0; tile <= output.tiles(); ++tile) {
      const double size = std::max(sizes[tile], 1e-9F);
      findings.push_back({tile < output.tiles() ? Tile : Row, errors[tile] / size, limits[tile] / size, true, false,
                          output.layer, output.graph, output.buffer.name, tile});
    }
    limits = limits.subspan(errors.size());
  }
}

}  // namespace

std::string Finding::describe() const {
  const std::string_view what = is_stream                       ? "the residual stream"
                                : tensor == kLogitsName         ? "the head's result"
                                : tensor.starts_with("output_") ? "what the tower adds to a layer of the text model"
                                : tensor.starts_with("added_")  ? "what the layer adds to the residual stream"
                                : tensor.starts_with("inner_")  ? "the MLP's inner tensor"
                                                                : "what the layer adds to the KV cache";
  const std::string part =
      measure == Size   ? "the size of "
      : measure == Tile ? fmt::format("the {} channels from {} on of ", KnownRows::kTile, tile * KnownRows::kTile)
                        : "";
  return fmt::format("the probes find {}{} ({}) {:.1f}% off what was recorded (limit {:.1f}%)", part, what, tensor,
                     100 * value, 100 * limit);
}

std::vector<Finding> findings_of(const Observation& seen, const Probes& probes, const ProbeLimits& limits) {
  std::vector<Finding> findings;
  add_known_rows(*seen.known_rows, probes.known_limits, findings);
  add_readings(seen, probes, Probes::Added, INFINITY, findings);
  add_readings(seen, probes, Probes::Cached, limits.cache_drift, findings);
  add_readings(seen, probes, Probes::Streams, limits.drift, findings);
  return findings;
}

}  // namespace hexlm
