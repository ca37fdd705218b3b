#pragma once

#include <array>

#include "cpu/convolver.hpp"
#include "cpu/states.hpp"

namespace hexlm::cpu {

/// Runs delta rules, and owns their scratch memory. A task takes one key head through all rows of a chunk.
class DeltaMixer {
 public:
  using Inputs = std::array<Rows<const float>, 3>;

  DeltaMixer(const Machine& machine, const Graph& graph)
      : machine_(machine), graph_(graph), convolver_(machine.kernels, graph) {}

  /// Makes room, so that `run` allocates nothing for so many rows.
  void reserve(const DeltaRule& op, int rows);

  /// For the rows behind `past` others. The state has them once it is committed.
  Work run(const DeltaRule& op, const Inputs& in, int past, RecurrentState& state, Rows<float> out);

 private:
  Machine machine_;
  const Graph& graph_;
  Convolver convolver_;
  Buffer scratch_;  // for each thread
};

}  // namespace hexlm::cpu
