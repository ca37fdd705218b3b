#pragma once

#include "package/recording.hpp"

namespace hexlm {

/// Known answers for one build: what Qualcomm's simulator gave for a script whose feeds take one chunk each.
struct Probes {
  static constexpr int kQuickFeeds = 3;  // the first ones, which go through every shard and fill no cache
  static constexpr int kSketchSize = 32;

  Recording logits;
  std::vector<float> streams;  // for each chunk and each layer, a sketch of the residual stream behind it

  static Probes read(const fs::path& path);
  void write(const fs::path& path) const;

  /// The same with only the quick feeds.
  Probes quick() const;
};

}  // namespace hexlm
