#pragma once

#include "grammar/code_points.hpp"

namespace hexlm {

/// A regular set of texts, as an automaton that may have several steps for one code point. State 0 is its start.
struct TextSet {
  struct Step {
    CodePoints takes;
    int to = 0;
  };
  struct State {
    std::vector<Step> steps;
    bool may_end = false;
  };

  /// In code points. `most` may be Rule::kUnbounded.
  static TextSet of_lengths(int least, int most);

  /// The texts that are in both. Each of its states leads to an end, unless it is empty. Throws if it gets too large.
  TextSet operator&(const TextSet& other) const;
  /// Only for a result of `&`.
  bool empty() const { return !states[0].may_end && states[0].steps.empty(); }

  /// What stands between the quotes of a JSON string.
  RuleId json_rule(Grammar& grammar) const;

  std::vector<State> states;
};

}  // namespace hexlm
