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
  Automaton(const Automaton&) = delete;
  Automaton& operator=(const Automaton&) = delete;

  State start() const { return start_; }
  State next(State state, uint8_t byte) {
    const State known = transitions_[state][byte];
    return known >= 0 ? known : work_out(state, byte);
  }
  State next(State state, std::string_view bytes);
  bool may_end(State state) const { return state != kDead && states_[state]->front().rule == kBottom; }
  bool must_end(State state) const { return may_end(state) && states_[state]->size() == 1; }

 private:
  /// A set of stacks. Those with the same top share it, so branches that begin alike do not double the work at each
  /// level of a recursion.
  using Stacks = int;
  static constexpr RuleId kBottom = -1;

  /// What is left to read: this rule from its part or repetition `step` on, and then any of the stacks below.
  struct Top {
    RuleId rule = kBottom;
    int step = 0;
    Stacks below = 0;
    bool operator<(const Top& other) const {
      return std::tie(rule, step, below) < std::tie(other.rule, other.step, other.below);
    }
  };

  Stacks stacks_of(std::vector<Top> tops);
  /// All at once: two at a time would take quadratic time in an object's optional properties.
  Stacks unite(const std::vector<Stacks>& sets);
  void add_tops(Stacks stacks, std::vector<Top>& to) const {
    to.insert(to.end(), tops_[stacks]->begin(), tops_[stacks]->end());
  }
  /// Until each stack is empty or has a byte on top.
  Stacks unfold(Stacks folded);
  State state_of(Stacks folded);
  State work_out(State state, uint8_t byte);

  const Grammar& grammar_;
  std::map<std::vector<Top>, Stacks> stack_ids_;
  std::vector<const std::vector<Top>*> tops_;  // the keys above, by their values
  std::map<std::vector<Stacks>, Stacks> unions_;
  std::map<Stacks, State> state_ids_;  // by their stacks, folded or not
  std::vector<const std::vector<Top>*> states_;
  std::vector<std::array<State, 256>> transitions_;
  State start_ = kDead;
};

}  // namespace hexlm
