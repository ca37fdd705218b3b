#include "grammar/text_set.hpp"

#include <map>
#include <set>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr size_t kMostPairs = 500'000;

/// An answer that had taken such a step could never be finished.
void remove_dead_ends(TextSet& set) {
  std::vector<std::vector<int>> sources(set.states.size());
  std::vector<int> waiting;
  for (int from = 0; from < std::ssize(set.states); ++from) {
    for (const TextSet::Step& step : set.states[from].steps) sources[step.to].push_back(from);
    if (set.states[from].may_end) waiting.push_back(from);
  }
  std::vector<bool> leads_to_end(set.states.size());
  while (!waiting.empty()) {
    const int state = waiting.back();
    waiting.pop_back();
    if (!leads_to_end[state]) waiting.insert(waiting.end(), sources[state].begin(), sources[state].end());
    leads_to_end[state] = true;
  }
  for (TextSet::State& state : set.states)
    std::erase_if(state.steps, [&](const TextSet::Step& step) { return !leads_to_end[step.to]; });
}

}  // namespace

TextSet TextSet::of_lengths(int least, int most) {
  const bool is_open = most == Rule::kUnbounded;
  const int last = is_open ? least : most;
  if (static_cast<size_t>(last) > kMostPairs) throw Error("is too large");
  TextSet set{std::vector<State>(last + 1)};
  for (int length = 0; length <= last; ++length) {
    set.states[length].may_end = length >= least;
    if (length < last || is_open) set.states[length].steps.push_back({CodePoints::all(), std::min(length + 1, last)});
  }
  return set;
}

/// A state for each count of its letters that a text ends with.
TextSet TextSet::without(std::string_view part) {
  TextSet set{std::vector<State>(part.size(), {.may_end = true})};
  const std::set<char> letters(part.begin(), part.end());
  for (size_t seen = 0; seen < part.size(); ++seen) {
    CodePoints others = CodePoints::all();
    for (const char letter : letters) {
      std::string ending = std::string(part.substr(0, seen)) + letter;
      while (!part.starts_with(ending)) ending.erase(0, 1);
      if (ending.empty()) continue;
      const CodePoints own(letter, letter);
      others = others & ~own;
      if (ending != part) set.states[seen].steps.push_back({own, static_cast<int>(ending.size())});
    }
    set.states[seen].steps.push_back({others, 0});
  }
  return set;
}

TextSet TextSet::operator&(const TextSet& other) const {
  std::vector<std::pair<int, int>> pairs = {{0, 0}};
  std::map<std::pair<int, int>, int> numbers = {{{0, 0}, 0}};
  TextSet both;
  for (size_t tried = 0; both.states.size() < pairs.size();) {
    const State& own = states[pairs[both.states.size()].first];
    const State& theirs = other.states[pairs[both.states.size()].second];
    State& state = both.states.emplace_back(State{.may_end = own.may_end && theirs.may_end});
    if ((tried += own.steps.size() * theirs.steps.size()) > kMostPairs) throw Error("is too large");
    for (const Step& one : own.steps) {
      for (const Step& another : theirs.steps) {
        CodePoints takes = one.takes & another.takes;
        if (takes.empty()) continue;
        const auto [known, is_new] = numbers.try_emplace({one.to, another.to}, pairs.size());
        if (is_new) pairs.push_back(known->first);
        state.steps.push_back({std::move(takes), known->second});
      }
    }
  }
  remove_dead_ends(both);
  return both;
}

RuleId TextSet::rule_within(Grammar& g, const Quote& quote) const {
  std::vector<RuleId> rules(states.size());
  for (RuleId& rule : rules) rule = g.declare();
  std::map<CodePoints, RuleId> characters;
  for (size_t from = 0; from < states.size(); ++from) {
    if (states[from].may_end) g.extend(rules[from], g.sequence({}));
    for (const auto& [takes, to] : states[from].steps) {
      const auto [known, is_new] = characters.try_emplace(takes);
      if (is_new) known->second = takes.rule_within(g, quote);
      g.extend(rules[from], g.sequence({known->second, rules[to]}));
    }
  }
  return rules[0];
}

}  // namespace hexlm
