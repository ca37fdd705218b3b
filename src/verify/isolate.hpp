#pragma once

#include "base/fault.hpp"
#include "npu/qnn/isolated.hpp"
#include "verify/layer_check.hpp"

// Narrows a fault of Qualcomm's compiler down, by compiling parts of a graph on their own.
namespace hexlm {

/// The nodes from `first` up to, but without, `end`, as a graph. With `exposes_all`, each node writes an output.
StaticGraph cut_out(const StaticGraph& graph, int first, int end, bool exposes_all = false);

struct Isolator {
  const qnn::Target& target;
  const std::vector<Weight>& weights;
  ThreadPool& pool;
  Reporter& reporter;

  /// The first op that differs from the emulator even on its own, in the launch that `ports` hold. It looks in the
  /// layer that differs, and then in the others: a faulty op can spoil memory that is not its own.
  Fault explain_difference(const StaticGraph& graph, const LayerError& difference, const Ports& ports) const;

  struct Culprit {
    Fault fault;
    StaticGraph part;  // the fewest nodes in a row that fail; none if the graph does not fail on its own
  };
  Culprit explain_failure(const StaticGraph& graph, const qnn::GraphFailure& failure) const;
};

}  // namespace hexlm
