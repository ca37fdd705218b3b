#pragma once

#include "npu/program.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

struct LowerOptions {
  int context = 0;  // 0: kDefaultContext, or the model's own if that is shorter
  int chunk = 0;    // the rows of the prefill graph; 0: the most that the context allows, up to kDefaultChunk

  /// The weights of one context binary. A graph cannot be saved past 2 GiB, and it holds more than its weights.
  int64_t shard_bytes = 1'500'000'000;

  static constexpr int kDefaultContext = 1024;
  static constexpr int kDefaultChunk = 128;  // more rows spill out of the NPU's own memory

  /// With the defaults filled in. Throws if the HTP or the model cannot take them.
  LowerOptions settled(const Graph& graph) const;
};

struct Lowered {
  Program program;
  std::vector<StaticGraph> graphs;
};

/// Throws if the graph has an op or a format that cannot go to the NPU. It needs no data, and so can come before any
/// work.
void check_can_lower(const Graph& graph);

/// Turns a quantized and calibrated graph into a prefill and a decode graph for each shard, and one for the head.
/// The residual stream and all that is added to it are outputs, so that the graphs that ship can be checked layer by
/// layer.
Lowered lower(const Graph& graph, const LowerOptions& options);

}  // namespace hexlm
