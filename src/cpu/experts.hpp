#pragma once

#include <vector>

#include "cpu/linear.hpp"
#include "graph/graph.hpp"

namespace hexlm::cpu {

/// Runs Experts nodes, and owns their scratch memory. Each expert runs once, on all the rows routed to it, and the
/// weights of the others are not touched.
class ExpertMixer {
 public:
  ExpertMixer(const Machine& machine, const Graph& graph) : machine_(machine), graph_(graph) {}

  /// Makes room, so that `run` allocates nothing for this op.
  void reserve(const Experts& op, int rows);

  /// If `x` has quantized rows, the experts' inner activations are quantized too.
  Work run(const Experts& op, const Activations& x, Rows<const float> logits, Rows<float> out);

 private:
  struct Member {
    int row;
    float weight;
  };

  /// Adds the expert's outputs for `members_` to their rows of `out`.
  Work run_expert(const Experts& op, const Expert& expert, const Activations& x, Rows<float> out);

  Machine machine_;
  const Graph& graph_;
  std::vector<Route> routes_;
  std::vector<Member> members_;
  Buffer floats_;
  Buffer groups_;
};

}  // namespace hexlm::cpu
