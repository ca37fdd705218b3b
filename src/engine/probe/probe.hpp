#pragma once

#include "engine/probe/known_rows.hpp"
#include "package/package.hpp"
#include "package/proof/recording.hpp"
#include "package/proof/records.hpp"

namespace hexlm {

/// What a program answers on a device. They have no limits yet.
Probes record_probes(const Graph& graph, const Program& program, std::shared_ptr<Device> device, const Script& script,
                     Reporter& reporter);

/// Those of a package's build.
Probes read_probes(const Package& package, const Soc& soc, const Graph& graph, const Program& program);

/// How far one tensor is from what was recorded, as shares.
struct Deviation {
  double direction = 0;
  double size = 0;
};

/// What a device made of the probes.
struct Observation {
  Agreement logits;
  Sightings sightings;
  std::array<std::vector<Deviation>, Probes::kKinds> deviations;  // for each sighting that the probes have
  std::shared_ptr<const KnownRows> known_rows;
};

/// The program and the probes must outlive it.
Observation observe(const Probes& probes, const Graph& graph, const Program& program, std::shared_ptr<Device> device,
                    Reporter& reporter);

struct ProbeResult {
  Agreement logits;
  double drift = 0;           // of the residual stream, behind the layer and in the chunk where it is largest
  double cache_drift = 0;     // likewise, of one head's new keys or values
  double share_of_limit = 0;  // of the tensor that comes nearest to its limit
};

/// A phone or another QNN may round otherwise than the simulator did. Probes have limits of their own for each tensor,
/// which take the place of the two drifts here, unless those are 0: in one process, the simulator repeats itself
/// exactly.
struct ProbeLimits {
  double kl = 0;
  double drift = 0;
  double cache_drift = 0;

  /// Other rounding can send a row to another expert.
  static ProbeLimits of(const Graph& graph) {
    return graph.has_experts() ? ProbeLimits{0.25, 0.7, 0.8} : ProbeLimits{0.02, 0.3, 0.6};
  }
  static ProbeLimits exact() { return {1e-5, 0}; }
};

/// Throws FaultFound, with the first layer that is off, unless the device gives the recorded answers.
ProbeResult replay_probes(const Probes& probes, const Graph& graph, const Program& program,
                          std::shared_ptr<Device> device, Reporter& reporter, const ProbeLimits& limits);

}  // namespace hexlm
