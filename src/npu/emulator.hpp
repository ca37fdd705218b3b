#pragma once

#include <functional>

#include "base/thread_pool.hpp"
#include "npu/device.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Sees each tensor, in whole steps of its encoding, as soon as it is computed. Later nodes read what it leaves there.
using TensorHook = std::function<void(const StaticNode& node, Matrix& steps)>;

/// The softmax of `scores * scale` in place, as the simulator computes it: each exponential is cut to 15 bits, and each
/// share to 16. So a row that is 33,000 times less likely than the best gets nothing, which shows in long contexts.
void htp_softmax(std::span<float> scores, float scale);

/// The typical step of a convolution's sums. With a 16-bit input the HTP drops their low byte, which shows in a quiet
/// row.
float sum_step(const Encoding& input, const Weight& weight);

/// Runs a static graph on the CPU. Each other op is computed exactly, and rounded once, to its output's encoding.
void emulate(const StaticGraph& graph, const std::vector<Weight>& weights, const std::vector<Port>& inputs,
             ThreadPool& pool, const TensorHook& hook);

/// The same, and it writes the outputs. The hook may be empty.
void emulate_launch(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& ports, ThreadPool& pool,
                    Reporter& reporter, const TensorHook& hook = {});

/// A tensor's memory, in whole steps.
Matrix load_steps(const StaticTensor& tensor, const std::vector<Port>& ports);

/// Executes the graphs of any binary. The pool must outlive it.
class Emulator final : public Device {
 public:
  Emulator(std::vector<StaticGraph> graphs, std::vector<Weight> weights, ThreadPool& pool);

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

 private:
  std::vector<StaticGraph> graphs_;
  std::vector<Weight> weights_;
  ThreadPool& pool_;
};

}  // namespace hexlm
