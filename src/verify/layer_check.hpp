#pragma once

#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "npu/device.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// How far one layer's outputs on a device are from the emulator's.
struct LayerError {
  std::string graph;
  int layer = 0;
  std::string tensor;  // the output that is furthest
  double error = 0;    // in its worst row, as a share of what the layer adds to that row
};

/// No option relaxes it. docs/npu.md gives the noise that it lies above.
inline constexpr double kMostLayerError = 0.05;

/// Emulates a launch whose outputs a device has already written into `ports`. Each layer starts from the device's own
/// outputs, so small differences cannot grow, and a large one shows in the layer that makes it.
std::vector<LayerError> compare_layers(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& ports,
                                       ThreadPool& pool);

}  // namespace hexlm
