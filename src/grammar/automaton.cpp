#include "grammar/automaton.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace hexlm {

Automaton::Automaton(const Grammar& grammar, RuleId root) : grammar_(grammar) {
  state_of(stacks_of({}));
  start_ = state_of(stacks_of({{root, 0, stacks_of({{kBottom}})}}));
}

Automaton::Stacks Automaton::stacks_of(std::vector<Top> tops) {
  constexpr size_t kMostSets = 2'000'000;
  std::sort(tops.begin(), tops.end());
  std::vector<Top> distinct;
  for (auto top = tops.begin(); top != tops.end();) {
    Top merged = *top;
    std::vector<Stacks> below;
    for (; top != tops.end() && top->rule == merged.rule && top->step == merged.step; ++top) {
      if (below.empty() || below.back() != top->below) below.push_back(top->below);
    }
    merged.below = unite(below);
    distinct.push_back(merged);
  }
  const auto [known, is_new] = stack_ids_.try_emplace(std::move(distinct), tops_.size());
  if (is_new) tops_.push_back(&known->first);
  if (tops_.size() <= kMostSets) return known->second;
  throw Error("the schema can be read in too many ways at once")
      .with_hint("let the branches of its anyOf begin differently.");
}

Automaton::Stacks Automaton::unite(const std::vector<Stacks>& sets) {
  if (sets.size() == 1) return sets.front();
  if (const auto known = unions_.find(sets); known != unions_.end()) return known->second;
  std::vector<Top> tops;
  for (const Stacks set : sets) add_tops(set, tops);
  const Stacks all = stacks_of(std::move(tops));
  return unions_[sets] = all;
}

Automaton::Stacks Automaton::unfold(Stacks folded) {
  std::vector<Top> unfolded;
  std::set<Top> seen;
  for (std::vector<Top> waiting = *tops_[folded]; !waiting.empty();) {
    const Top top = waiting.back();
    waiting.pop_back();
    if (!seen.insert(top).second) continue;
    const auto [id, step, below] = top;
    if (id == kBottom || grammar_[id].kind == Rule::Kind::Byte) {
      unfolded.push_back(top);
    } else if (const Rule& rule = grammar_[id]; rule.kind == Rule::Kind::Choice) {
      for (const RuleId part : rule.parts) waiting.push_back({part, 0, below});
    } else if (rule.kind == Rule::Kind::Repeat) {
      const int count = rule.most == Rule::kUnbounded ? std::min(step + 1, rule.least) : step + 1;
      if (step >= rule.least) add_tops(below, waiting);
      if (step < rule.most) waiting.push_back({rule.parts[0], 0, stacks_of({{id, count, below}})});
    } else if (rule.parts.empty()) {
      add_tops(below, waiting);
    } else {
      // The last part takes the sequence's place, so that recursion at the end does not grow the stack.
      const bool is_last = step + 1 == std::ssize(rule.parts);
      waiting.push_back({rule.parts[step], 0, is_last ? below : stacks_of({{id, step + 1, below}})});
    }
  }
  return stacks_of(std::move(unfolded));
}

Automaton::State Automaton::state_of(Stacks folded) {
  if (const auto known = state_ids_.find(folded); known != state_ids_.end()) return known->second;
  const auto [known, is_new] = state_ids_.try_emplace(unfold(folded), states_.size());
  if (is_new) {
    states_.push_back(tops_[known->first]);
    transitions_.emplace_back().fill(-1);
  }
  return state_ids_[folded] = known->second;
}

Automaton::State Automaton::work_out(State state, uint8_t byte) {
  std::vector<Top> rest;
  for (const Top& top : *states_[state]) {
    if (top.rule != kBottom && grammar_[top.rule].bytes[byte]) add_tops(top.below, rest);
  }
  const State next = state_of(stacks_of(std::move(rest)));
  return transitions_[state][byte] = next;
}

Automaton::State Automaton::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
  return state;
}

}  // namespace hexlm
