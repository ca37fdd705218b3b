#pragma once

#include <optional>

#include "grammar/grammar.hpp"

namespace hexlm {

struct Bound {
  long double value = 0;
  bool is_exclusive = false;
};

/// JSON's numbers, or only its integers, within the bounds. With any bound a number has no exponent, at most 18 whole
/// digits, and at most six decimals: three from 1e9, and none from 1e12. Nothing if none lies within them.
std::optional<RuleId> number_rule(Grammar& grammar, bool is_integer, const std::vector<Bound>& lower,
                                  const std::vector<Bound>& upper);

}  // namespace hexlm
