#pragma once

#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "npu/device.hpp"
#include "npu/static_graph.hpp"

// The third link of the chain: the emulator against Qualcomm's simulator.
namespace hexlm {

/// How far one output on a device is from the emulator's.
struct LayerError {
  std::string graph;
  int layer = 0;
  std::string tensor;
  double error = 0;  // in its worst row, as a share of the row; for a residual stream, of what is added to it
};

/// No option relaxes it. docs/design/verification.md gives the noise that it lies above.
inline constexpr double kMostLayerError = 0.05;

/// Emulates a launch whose outputs a device has already written into `ports`, and gives an error for each, in their
/// order. The emulator goes on from the device's own outputs, so small differences cannot grow, and a large one shows
/// where it is made.
std::vector<LayerError> compare_outputs(const StaticGraph& graph, const std::vector<Weight>& weights,
                                        const Ports& ports, ThreadPool& pool);

}  // namespace hexlm
