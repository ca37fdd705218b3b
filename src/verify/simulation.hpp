#pragma once

#include "package/recording.hpp"
#include "verify/layer_check.hpp"
#include "verify/samples.hpp"

namespace hexlm {

struct ShardCheck {
  std::vector<LayerError> errors;  // the worst for each graph and layer, in the order of execution
  Bytes tape;                      // the outputs of its launches for the script, one after another
};

/// Executes every graph of a program with only one context on a device at a time, and compares each launch with the
/// emulator.
///
/// A short script runs through the whole program. Graphs that it does not reach, and those of the whole context, then
/// run once on their samples.
struct Simulation {
  const Graph& graph;
  const Lowered& lowered;
  Script script;
  Samples samples;
  ThreadPool& pool;

  /// The context is the one behind those that have been checked.
  ShardCheck check_next(std::span<const ShardCheck> earlier, Device& device, Reporter& reporter) const;

  /// What the devices alone answered to the script.
  Recording answers(std::span<const ShardCheck> all, Reporter& reporter) const;
};

}  // namespace hexlm
