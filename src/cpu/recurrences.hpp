#pragma once

#include <map>

#include "cpu/delta_rule.hpp"

namespace hexlm {

/// The recurrent states of one sequence, and the nodes that advance them, for a backend that leaves those to the CPU.
/// The graph and the pool must outlive it.
class Recurrences {
 public:
  Recurrences(const Graph& graph, ThreadPool& pool) : graph_(graph), mixer_({cpu::default_kernels(), pool}, graph) {
    for (StateId id = 0; id < std::ssize(graph.states); ++id) {
      if (graph.states[id].kind == State::Kind::Recurrent) states_.try_emplace(id, graph.states[id]);
    }
  }

  bool has(StateId state) const { return states_.contains(state); }
  const cpu::RecurrentState& operator[](StateId state) const { return states_.at(state); }
  cpu::RecurrentState& operator[](StateId state) { return states_.at(state); }

  /// The node's value for the rows behind `past` others.
  Matrix run(ValueId id, std::span<const Matrix> operands, int past) {
    const Node& node = graph_.nodes[id];
    Matrix out(operands[0].rows, node.width);
    mixer_.run(*node.as<DeltaRule>(), {rows_of(operands[0]), rows_of(operands[1]), rows_of(operands[2])}, past,
               states_.at(node.state), writable_rows_of(out));
    return out;
  }

  /// Once all the nodes have run. Without it, the next chunk goes on from where this one did.
  void commit() {
    for (auto& entry : states_) entry.second.commit();
  }

 private:
  const Graph& graph_;
  cpu::DeltaMixer mixer_;
  std::map<StateId, cpu::RecurrentState> states_;
};

}  // namespace hexlm
