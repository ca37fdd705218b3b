#pragma once

#include "base/fault.hpp"
#include "npu/qnn/isolated.hpp"
#include "verify/gates/layer_check.hpp"

// Narrows a fault of Qualcomm's compiler down, by compiling parts of a graph on their own.
namespace hexlm {

/// The nodes from `first` up to, but without, `end`, as a graph. With `exposes_all`, each node writes an output.
StaticGraph cut_out(const StaticGraph& graph, int first, int end, bool exposes_all = false);

inline constexpr const char* kOtherRelease =
    "try another QNN release with --qnn, or another --chunk or --attention. The CPU is not affected.";

struct Culprit {
  Fault fault;
  StaticGraph part;  // the nodes that another lowering would have to avoid; none if they are not known
};

/// A fault that the simulator has shown.
struct CulpritFound : FaultFound {
  explicit CulpritFound(Culprit found) : FaultFound(found.fault), culprit(std::move(found)) {}

  Culprit culprit;
};

struct Isolator {
  const qnn::Target& target;
  const std::vector<Weight>& weights;
  ThreadPool& pool;
  Reporter& reporter;

  /// For the launch that `ports` hold. It names an op only if that op's result, put into the emulator, gives the
  /// difference.
  Culprit explain_difference(const StaticGraph& graph, const LayerError& difference, const Ports& ports) const;

  /// Finds the fewest nodes in a row that fail.
  Culprit explain_failure(const StaticGraph& graph, const qnn::GraphFailure& failure) const;
};

}  // namespace hexlm
