#pragma once

#include <map>

#include "npu/device.hpp"
#include "npu/qnn/library.hpp"
#include "npu/qnn/metadata.hpp"
#include "npu/static_graph.hpp"

namespace hexlm::qnn {

class SharedMemory;

/// The compiler's estimates for one execution of a graph.
struct GraphCost {
  int64_t cycles = 0;  // only for the SoCs of Soc::stand_in_for_cycles
  Traffic traffic;
};

/// A context binary that fits the backend, by what it says of itself.
struct Binary {
  /// Throws if it is for another SoC, or from a newer QNN.
  Binary(const Backend& backend, Bytes contents);

  Bytes bytes;
  Metadata metadata;
};

/// A QNN context in this process. On a PC it executes on Qualcomm's simulator. The backend must outlive it.
class Context {
 public:
  /// An empty one to compile into. A PC cannot load the binary again if its graphs share weights.
  Context(const Backend& backend, bool share_weights);

  Context(const Backend& backend, const Binary& binary, const std::vector<Setting>& settings = {});

  GraphCost compile(const StaticGraph& graph, const std::vector<Weight>& weights);

  /// With `shared`, all ports must lie in it.
  void execute(std::string_view graph, const Ports& ports, SharedMemory* shared = nullptr) const;

  /// Only after the last `compile`: QNN loses the graphs that come later. Throws an Error of kind
  /// Unverified if what the binary says of itself is wrong.
  void save(const fs::path& path) const;

  Handle handle() const { return context_.get(); }

 private:
  struct CompiledGraph {
    Handle handle;
    GraphSignature signature;
  };

  const CompiledGraph& find(std::string_view graph) const;

  const Backend& backend_;
  Owned context_;
  std::map<std::string, CompiledGraph, std::less<>> graphs_;
};

/// Adds the graph's tensors and nodes to an empty QNN graph, each node after QNN's validator has passed it.
GraphSignature translate(const StaticGraph& graph, const std::vector<Weight>& weights, const Backend& backend,
                         Handle target);

}  // namespace hexlm::qnn
