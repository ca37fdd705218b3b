#pragma once

#include <utility>
#include <vector>

#include "grammar/grammar.hpp"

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

  /// One of them within a JSON string, escaped only if it has to be.
  RuleId json_rule(Grammar& grammar) const;

 private:
  std::vector<std::pair<char32_t, char32_t>> ranges_;  // in order, and with gaps between them
};

}  // namespace hexlm
