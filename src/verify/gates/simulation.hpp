#pragma once

#include <set>

#include "engine/probe/trace.hpp"
#include "package/proof/records.hpp"
#include "verify/diagnosis/isolate.hpp"
#include "verify/gates/samples.hpp"

namespace hexlm {

/// Executes the graphs of a program binary by binary, and compares each launch with the emulator. A check throws
/// CulpritFound at a launch that passes the limit. Threads may check different binaries at once.
struct Simulation {
  const Graph& graph;
  const Lowered& lowered;
  const qnn::Target& target;
  const std::vector<Weight>& weights;  // that Qualcomm's compiler gets
  Script script;
  std::set<std::string> sampled;
  bool is_quick = false;

  /// Runs the binary's part of the script on the traces of those before it, and records its own. Gives the worst error
  /// for each graph and layer.
  std::vector<LayerError> check_script(int binary, Device& device, std::span<Trace> traces, Reporter& reporter) const;

  /// Then the graphs in `sampled` run once on their samples, and so do those that the script has not reached, unless
  /// the simulation is quick.
  void check_samples(int binary, Device& device, const Samples& samples, std::vector<LayerError>& errors,
                     Reporter& reporter) const;

  /// What the devices alone answered to the script.
  Probes answers(std::span<const Trace> traces, Reporter& reporter) const;
};

/// The prefill and the decode graphs of the whole context.
std::set<std::string> longest_graphs(const Layout& layout, const Program& program);

}  // namespace hexlm
