#pragma once

#include <bitset>
#include <climits>
#include <string>
#include <string_view>
#include <unordered_map>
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

  bool operator==(const Rule&) const = default;
};

/// A context-free grammar over bytes. No rule may reach itself without taking a byte. Equal rules are one.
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
  /// In these two, each kGap of a text stands for any white space.
  RuleId spaced(std::string_view text);
  RuleId not_beginning_with(const std::vector<std::string>& texts);

  /// For recursion: a choice whose parts come later.
  RuleId declare() { return append({Rule::Kind::Choice}); }
  void extend(RuleId declared, RuleId part) { rules_[declared].parts.push_back(part); }

  /// Rules that took long to make, by what they were made from.
  std::unordered_map<std::string, RuleId>& memo() { return memo_; }

 private:
  struct RuleHash {
    size_t operator()(const Rule& rule) const;
  };

  RuleId add(Rule rule);
  RuleId append(Rule rule);

  std::vector<Rule> rules_;
  std::unordered_map<Rule, RuleId, RuleHash> ids_;  // of all but the declared ones
  std::unordered_map<std::string, RuleId> memo_;
};

}  // namespace hexlm
