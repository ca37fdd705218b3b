#include "grammar/automaton.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace hexlm {

Automaton::Automaton(const Grammar& grammar, RuleId root) : grammar_(grammar) {
  state_of({});
  start_ = state_of({push({root})});
}

Automaton::StackId Automaton::push(const Frame& frame) {
  constexpr size_t kMostStacks = 2'000'000;
  const auto [known, is_new] = stack_ids_.try_emplace(frame, frames_.size());
  if (is_new) frames_.push_back(frame);
  if (frames_.size() <= kMostStacks) return known->second;
  throw Error("the schema can be read in too many ways at once")
      .with_hint("let the branches of its anyOf begin differently.");
}

Automaton::State Automaton::state_of(const Stacks& folded) {
  if (const auto known = state_ids_.find(folded); known != state_ids_.end()) return known->second;
  Stacks unfolded;
  std::set<StackId> seen;
  for (Stacks waiting = folded; !waiting.empty();) {
    const StackId stack = waiting.back();
    waiting.pop_back();
    if (!seen.insert(stack).second) continue;
    const auto [id, step, below] = frames_[stack];
    const Rule& rule = grammar_[id];
    if (stack == kEmpty || rule.kind == Rule::Kind::Byte) {
      unfolded.push_back(stack);
    } else if (rule.kind == Rule::Kind::Choice) {
      for (const RuleId part : rule.parts) waiting.push_back(push({part, 0, below}));
    } else if (rule.kind == Rule::Kind::Repeat) {
      const int count = rule.most == Rule::kUnbounded ? std::min(step + 1, rule.least) : step + 1;
      if (step >= rule.least) waiting.push_back(below);
      if (step < rule.most) waiting.push_back(push({rule.parts[0], 0, push({id, count, below})}));
    } else if (rule.parts.empty()) {
      waiting.push_back(below);
    } else {
      // The last part takes the sequence's place, so that recursion at the end does not grow the stack.
      const bool is_last = step + 1 == std::ssize(rule.parts);
      waiting.push_back(push({rule.parts[step], 0, is_last ? below : push({id, step + 1, below})}));
    }
  }
  std::ranges::sort(unfolded);
  const auto [known, is_new] = state_ids_.try_emplace(unfolded, states_.size());
  if (is_new) {
    states_.push_back(std::move(unfolded));
    transitions_.emplace_back().fill(-1);
  }
  return state_ids_[folded] = known->second;
}

Automaton::State Automaton::work_out(State state, uint8_t byte) {
  Stacks rest;
  for (const StackId stack : states_[state]) {
    if (stack != kEmpty && grammar_[frames_[stack].rule].bytes[byte]) rest.push_back(frames_[stack].below);
  }
  const State next = state_of(rest);
  return transitions_[state][byte] = next;
}

Automaton::State Automaton::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
  return state;
}

}  // namespace hexlm
