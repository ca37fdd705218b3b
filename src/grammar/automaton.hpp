#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <tuple>

#include "grammar/grammar.hpp"

namespace hexlm {

/// Reads bytes by a grammar. A state is the set of stacks that the bytes so far may have left. States and their
/// transitions are made as they are first needed, so that a byte then costs one look-up.
class Automaton {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;

  /// The grammar must outlive it.
  Automaton(const Grammar& grammar, RuleId root);

  State start() const { return start_; }
  State next(State state, uint8_t byte) {
    const State known = transitions_[state][byte];
    return known >= 0 ? known : work_out(state, byte);
  }
  State next(State state, std::string_view bytes);
  bool may_end(State state) const { return state != kDead && states_[state].front() == kEmpty; }
  bool must_end(State state) const { return may_end(state) && states_[state].size() == 1; }

 private:
  using StackId = int;
  using Stacks = std::vector<StackId>;
  static constexpr StackId kEmpty = 0;

  /// What is left to read: this rule from its part or repetition `step` on, and then the stack below.
  struct Frame {
    RuleId rule = 0;
    int step = 0;
    StackId below = kEmpty;
    bool operator<(const Frame& other) const {
      return std::tie(rule, step, below) < std::tie(other.rule, other.step, other.below);
    }
  };

  StackId push(const Frame& frame);
  /// Unfolds the stacks until each is empty or has a byte on top.
  State state_of(const Stacks& folded);
  State work_out(State state, uint8_t byte);

  const Grammar& grammar_;
  std::vector<Frame> frames_ = {{}};
  std::map<Frame, StackId> stack_ids_;
  std::vector<Stacks> states_;
  std::map<Stacks, State> state_ids_;  // by their stacks, folded or not
  std::vector<std::array<State, 256>> transitions_;
  State start_ = kDead;
};

}  // namespace hexlm
