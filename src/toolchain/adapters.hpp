#pragma once

#include "formats/config.hpp"
#include "graph/graph.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// The adapters that a package is to switch between.
class AdapterSet {
 public:
  /// Each of `given` is NAME=ADAPTER, or only a folder or hub id, whose last part is then the name. Throws at one that
  /// does not fit the model. That model's weights are not needed for it.
  AdapterSet(const std::vector<std::string>& given, const std::string& model, const Config& config,
             const TextCodec& codec, Reporter& reporter);

  /// The graph must be as it was imported.
  void give_to(Graph& graph) const {
    graph.adapters = adapters_;
    graph.updates = updates_;
  }

 private:
  std::vector<Adapter> adapters_;
  std::map<WeightId, LowRankUpdate> updates_;
};

}  // namespace hexlm
