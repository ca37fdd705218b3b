#pragma once

#include <set>

#include "package/probes.hpp"
#include "verify/isolate.hpp"
#include "verify/samples.hpp"

namespace hexlm {

/// Executes the graphs of a program with only one context on a device at a time, and compares each launch with the
/// emulator.
///
/// The script runs through the whole program. Then the graphs in `sampled` run once on their samples, and so do those
/// that the script has not reached, unless the simulation is quick.
struct Simulation {
  const Graph& graph;
  const Lowered& lowered;
  Script script;
  Samples samples;
  std::set<std::string> sampled;
  bool is_quick = false;
  Isolator isolator;

  /// Of the context behind those whose tapes are given. Adds the worst error for each graph and layer, and returns the
  /// context's own tape. Throws CulpritFound at a launch that passes the limit.
  Bytes check_next(const std::vector<Bytes>& tapes, Device& device, std::vector<LayerError>& errors) const;

  /// What the devices alone answered to the script.
  Probes answers(const std::vector<Bytes>& tapes) const;
};

/// The prefill and the decode graphs of the whole context.
std::set<std::string> longest_graphs(const Layout& layout, const Program& program);

}  // namespace hexlm
