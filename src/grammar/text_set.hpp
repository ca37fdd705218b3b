#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "grammar/grammar.hpp"
#include "text/answer/notation.hpp"

namespace hexlm {

/// A set of Unicode code points.
class CodePoints {
 public:
  static constexpr char32_t kLast = 0x10FFFF;

  CodePoints() = default;
  CodePoints(char32_t first, char32_t last) : ranges_{{first, last}} {}
  /// Pairs of a first and a last one: U"09af".
  static CodePoints in(std::u32string_view ranges);
  static CodePoints where(bool (*belongs)(char32_t));
  /// All that UTF-8 can hold.
  static CodePoints all() { return ~CodePoints(0xD800, 0xDFFF); }

  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t code) const { return !(*this & CodePoints(code, code)).empty(); }
  CodePoints operator~() const;
  CodePoints operator|(const CodePoints& other) const;
  CodePoints operator&(const CodePoints& other) const { return ~(~*this | ~other); }
  bool operator<(const CodePoints& other) const { return ranges_ < other.ranges_; }

  /// One of them within that quote, escaped only if it has to be.
  RuleId rule_within(Grammar& grammar, const Quote& quote) const;

 private:
  std::vector<std::pair<char32_t, char32_t>> ranges_;  // in order, and with gaps between them
};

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
  /// Those that do not hold it. It must be ASCII.
  static TextSet without(std::string_view part);

  /// The texts that are in both. Each of its states leads to an end, unless it is empty. Throws if it gets too large.
  TextSet operator&(const TextSet& other) const;
  /// Only for a result of `&`.
  bool empty() const { return !states[0].may_end && states[0].steps.empty(); }

  /// What stands between the quotes of a string.
  RuleId rule_within(Grammar& grammar, const Quote& quote) const;

  std::vector<State> states;
};

/// The texts in which the expression finds a match. Where JavaScript, Python and Rust disagree, as on what \w is, it
/// has only those that all three accept. Throws at lookaround, \b, back-references, \p and flags; the error has no
/// subject.
TextSet texts_matching(std::string_view expression);

/// The usual spellings of one of JSON Schema's formats, as a regular expression. Nothing for a format that binds
/// nothing.
std::optional<std::string> pattern_of_format(std::string_view format);

}  // namespace hexlm
