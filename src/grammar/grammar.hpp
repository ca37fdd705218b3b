#pragma once

#include <bitset>
#include <climits>
#include <string>
#include <string_view>
#include <vector>

namespace hexlm {

using RuleId = int;

struct Rule {
  enum class Kind { Byte, Sequence, Choice, Repeat };
  static constexpr int kUnbounded = INT_MAX;

  Kind kind = Kind::Choice;
  std::vector<RuleId> parts;
  std::bitset<256> bytes;  // of which it takes one
  int least = 0;           // these two of a repetition
  int most = 0;
};

/// A context-free grammar over bytes. No rule may reach itself without taking a byte.
class Grammar {
 public:
  const Rule& operator[](RuleId id) const { return rules_[id]; }

  /// Pairs of a first and a last byte: "09af".
  RuleId byte_in(std::string_view ranges);
  RuleId literal(std::string_view text);
  RuleId sequence(std::vector<RuleId> parts) { return add({Rule::Kind::Sequence, std::move(parts)}); }
  RuleId choice(std::vector<RuleId> parts) { return add({Rule::Kind::Choice, std::move(parts)}); }
  RuleId repeat(RuleId part, int least, int most) { return add({Rule::Kind::Repeat, {part}, {}, least, most}); }
  RuleId optional(RuleId part) { return repeat(part, 0, 1); }
  /// Any bytes up to and with the first `marker`, and then `rest`. With `may_end`, also any that lack the marker.
  RuleId up_to(std::string_view marker, RuleId rest, bool may_end);
  /// Any bytes that begin with none of the texts.
  RuleId not_beginning_with(const std::vector<std::string>& texts);

  /// For recursion: a choice whose parts come later.
  RuleId declare() { return choice({}); }
  void extend(RuleId declared, RuleId part) { rules_[declared].parts.push_back(part); }

 private:
  RuleId add(Rule rule);

  std::vector<Rule> rules_;
};

}  // namespace hexlm
