#include "grammar/text_set.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/utf8.hpp"

namespace hexlm {
namespace {

/// Splits the range until each byte of a part's UTF-8 has a range of its own, whatever the other bytes are.
void add_utf8_ways(Grammar& g, char32_t first, char32_t last, std::vector<RuleId>& ways) {
  const auto split_after = [&](char32_t middle) {
    add_utf8_ways(g, first, middle, ways);
    add_utf8_ways(g, middle + 1, last, ways);
  };
  for (const char32_t last_of_a_length : {0x7F, 0x7FF, 0xFFFF}) {
    if (first <= last_of_a_length && last > last_of_a_length) return split_after(last_of_a_length);
  }
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if (last < 0x80 || (first | tail) == (last | tail)) break;
    if ((first & tail) != 0) return split_after(first | tail);
    if ((last & tail) != tail) return split_after((last & ~tail) - 1);
  }
  std::string low;
  std::string high;
  utf8::append(low, first);
  utf8::append(high, last);
  std::vector<RuleId> bytes(low.size());
  for (size_t at = 0; at < low.size(); ++at) bytes[at] = g.byte_in(std::string{low[at], high[at]});
  ways.push_back(g.sequence(bytes));
}

}  // namespace

CodePoints CodePoints::in(std::u32string_view ranges) {
  CodePoints set;
  for (size_t at = 0; at + 1 < ranges.size(); at += 2) set = set | CodePoints(ranges[at], ranges[at + 1]);
  return set;
}

CodePoints CodePoints::where(bool (*belongs)(char32_t)) {
  CodePoints set;
  for (char32_t code = 0; code <= kLast; ++code) {
    if (!belongs(code)) continue;
    if (set.empty() || set.ranges_.back().second + 1 != code) set.ranges_.emplace_back(code, code);
    set.ranges_.back().second = code;
  }
  return set;
}

CodePoints CodePoints::operator~() const {
  CodePoints others;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) others.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLast) others.ranges_.emplace_back(next, kLast);
  return others;
}

CodePoints CodePoints::operator|(const CodePoints& other) const {
  decltype(ranges_) both;
  std::ranges::merge(ranges_, other.ranges_, std::back_inserter(both));
  CodePoints set;
  for (const auto& [first, last] : both) {
    if (set.empty() || set.ranges_.back().second + 1 < first) set.ranges_.emplace_back(first, last);
    set.ranges_.back().second = std::max(set.ranges_.back().second, last);
  }
  return set;
}

RuleId CodePoints::rule_within(Grammar& g, const Quote& quote) const {
  const char32_t mark = quote.has_escapes ? quote.mark.front() : 0;
  const CodePoints escaped =
      quote.has_escapes ? CodePoints(0, 0x1F) | CodePoints(mark, mark) | in(UR"(\\)") : CodePoints();
  std::vector<RuleId> ways;
  for (const auto& [first, last] : (*this & all() & ~escaped).ranges_) add_utf8_ways(g, first, last, ways);
  for (const auto& [first, last] : (*this & escaped).ranges_) {
    for (char32_t code = first; code <= last; ++code) {
      const std::string quoted = nlohmann::json(std::string(1, static_cast<char>(code))).dump();
      ways.push_back(g.literal(code == mark ? "\\" + quote.mark : quoted.substr(1, quoted.size() - 2)));
    }
  }
  return g.choice(ways);
}

}  // namespace hexlm
