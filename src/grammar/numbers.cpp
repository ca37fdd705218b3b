#include "grammar/json_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace hexlm {
namespace {

/// Writes whole counts of a unit, which is the last of so many decimal places.
class Decimals {
 public:
  Decimals(Grammar& grammar, int places)
      : grammar_(grammar),
        places_(places),
        scale_(std::pow(10, places)),
        limit_(places == 0 ? 999'999'999'999'999'999 : 999'999'999'999'999) {}  // a double holds 15 digits

  /// The least count that keeps all the bounds; or with a `side` of -1, the greatest.
  int64_t edge(const std::vector<Bound>& bounds, int side) const {
    int64_t least = -limit_;
    for (const auto& [value, is_exclusive] : bounds) {
      int64_t count = std::llround(std::clamp<long double>(side * value * scale_, -limit_, limit_ + 1));
      const long double as_read = places_ == 0 ? static_cast<long double>(count) : static_cast<double>(count) / scale_;
      if (as_read < side * value || (is_exclusive && as_read == side * value)) ++count;
      least = std::max(least, count);
    }
    return side * least;
  }

  /// Both from 0.
  RuleId between(int64_t low, int64_t high) {
    const auto spell = [&](int64_t count) { return fmt::format("{:0{}}", count, places_ + 1); };
    std::vector<RuleId> lengths;
    for (size_t length = spell(low).size(); length <= spell(high).size(); ++length) {
      lengths.push_back(digits(length == spell(low).size() ? spell(low) : "1" + std::string(length - 1, '0'),
                               length == spell(high).size() ? spell(high) : std::string(length, '9')));
    }
    return grammar_.choice(lengths);
  }

 private:
  /// The last digits of a number, as many as both have. Zeros at the end of its decimals may be left out.
  RuleId digits(const std::string& low, const std::string& high) {
    if (low.empty()) return grammar_.sequence({});
    const std::string zeros(low.size() - 1, '0');
    const std::string nines(low.size() - 1, '9');
    const bool low_is_round = low.substr(1) == zeros;
    const auto first = static_cast<char>(low[0] + (low_is_round ? 0 : 1));
    const auto last = static_cast<char>(high[0] - (high.substr(1) == nines ? 0 : 1));
    std::vector<RuleId> ways;
    const auto add = [&](char from, char to, const std::string& rest_low, const std::string& rest_high) {
      ways.push_back(grammar_.sequence({grammar_.byte_in(std::string{from, to}), digits(rest_low, rest_high)}));
    };
    if (low[0] == high[0]) {
      add(low[0], low[0], low.substr(1), high.substr(1));
    } else {
      if (first != low[0]) add(low[0], low[0], low.substr(1), nines);
      if (first <= last) add(first, last, zeros, nines);
      if (last != high[0]) add(high[0], high[0], zeros, high.substr(1));
    }
    RuleId rule = grammar_.choice(ways);
    if (low.size() == places_) rule = grammar_.sequence({grammar_.literal("."), rule});
    return low.size() <= places_ && low_is_round && low[0] == '0' ? grammar_.optional(rule) : rule;
  }

  Grammar& grammar_;
  size_t places_;
  double scale_;
  int64_t limit_;
};

RuleId any_number(Grammar& g) {
  const RuleId digit = g.byte_in("09");
  return g.sequence(
      {g.optional(g.literal("-")), g.choice({g.literal("0"), g.sequence({g.byte_in("19"), g.repeat(digit, 0, 15)})}),
       g.optional(g.sequence({g.literal("."), g.repeat(digit, 1, 16)})),
       g.optional(g.sequence({g.byte_in("eeEE"), g.optional(g.byte_in("++--")), g.repeat(digit, 1, 2)}))});
}

}  // namespace

std::optional<RuleId> number_rule(Grammar& grammar, bool is_integer, const std::vector<Bound>& lower,
                                  const std::vector<Bound>& upper) {
  if (!is_integer && lower.empty() && upper.empty()) return any_number(grammar);
  std::vector<RuleId> ways;
  for (int places = is_integer ? 0 : 6; places >= 0; places -= 3) {
    Decimals decimals(grammar, places);
    const int64_t low = decimals.edge(lower, 1);
    const int64_t high = decimals.edge(upper, -1);
    if (low > high) continue;
    if (low < 0)
      ways.push_back(grammar.sequence({grammar.literal("-"), decimals.between(std::max<int64_t>(1, -high), -low)}));
    if (high >= 0) ways.push_back(decimals.between(std::max<int64_t>(0, low), high));
  }
  return ways.empty() ? std::nullopt : std::optional(grammar.choice(ways));
}

}  // namespace hexlm
