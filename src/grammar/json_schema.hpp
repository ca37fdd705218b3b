#pragma once

#include "base/json.hpp"
#include "base/progress.hpp"
#include "grammar/grammar.hpp"
#include "text/answer/notation.hpp"

namespace hexlm {

/// A value that is valid by the schema. docs/reference/api.md lists the keywords; any other that could make a value
/// invalid is refused with its place. With `left_out`, it is named there instead, and the rest is enforced.
RuleId schema_rule(Grammar& grammar, const OrderedJson& schema, std::vector<std::string>* left_out = nullptr,
                   const Reporter& reporter = Reporter::silent(), const Notation& notation = {});

/// Takes it out of OpenAI's wrappers, if it is in them. Throws if it has keys, but none that a schema has.
OrderedJson parse_schema(std::string_view text);

/// What may stand between JSON's tokens: enough to indent, and too little to get lost in.
RuleId space_rule(Grammar& grammar);

struct Bound {
  long double value = 0;
  bool is_exclusive = false;
};

/// JSON's numbers, or only its integers, within the bounds. With any bound a number has no exponent, at most 18 whole
/// digits, and at most six decimals: three from 1e9, and none from 1e12. Nothing if none lies within them.
std::optional<RuleId> number_rule(Grammar& grammar, bool is_integer, const std::vector<Bound>& lower,
                                  const std::vector<Bound>& upper);

}  // namespace hexlm
