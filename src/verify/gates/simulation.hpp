#pragma once

#include <set>

#include "package/proof/records.hpp"
#include "verify/diagnosis/isolate.hpp"
#include "verify/gates/samples.hpp"

namespace hexlm {

/// Executes the graphs of a program with only one binary on a device at a time, and compares each launch with the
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

  /// Checks the binary that follows the traced ones, and returns its own trace. Adds the worst error for each graph and
  /// layer. Throws CulpritFound at a launch that passes the limit.
  Bytes check_next(const std::vector<Bytes>& traces, Device& device, std::vector<LayerError>& errors) const;

  /// What the devices alone answered to the script.
  Probes answers(const std::vector<Bytes>& traces) const;
};

/// The prefill and the decode graphs of the whole context.
std::set<std::string> longest_graphs(const Layout& layout, const Program& program);

}  // namespace hexlm
