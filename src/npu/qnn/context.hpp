#pragma once

#include <map>

#include "npu/device.hpp"
#include "npu/qnn/library.hpp"
#include "npu/qnn/metadata.hpp"
#include "npu/static_graph.hpp"

namespace hexlm::qnn {

/// The compiler's estimates for one execution of a graph.
struct GraphCost {
  int64_t cycles = 0;  // only for the SoCs of Soc::stand_in_for_cycles
  Traffic traffic;
};

struct Target {
  fs::path qnn_folder;
  const Soc& soc;
};

/// A QNN context in this process. On a PC it executes on Qualcomm's simulator.
class Context final : public Device {
 public:
  /// An empty one to compile into. A PC cannot load the binary again if its graphs share weights.
  Context(const Target& target, bool share_weights);

  /// Loads a binary. Throws if it is for another SoC.
  Context(const Target& target, const Bytes& binary);

  GraphCost compile(const StaticGraph& graph, const std::vector<Weight>& weights);
  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

  /// Only after the last `compile`: QNN loses the graphs that come later. Checks what the binary says of itself.
  void save(const fs::path& path) const;

  std::string qnn_version() const { return backend_.version(); }

 private:
  struct CompiledGraph {
    Handle handle;
    GraphSignature signature;
  };

  Target target_;
  Backend backend_;
  Owned context_;
  std::map<std::string, CompiledGraph, std::less<>> graphs_;
};

}  // namespace hexlm::qnn
