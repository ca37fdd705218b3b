#pragma once

#include "base/json.hpp"
#include "base/progress.hpp"
#include "grammar/grammar.hpp"

namespace hexlm {

/// JSON that is valid by the schema. docs/api.md lists the keywords; any other that could make a value invalid is
/// refused with its place. With `left_out`, it is named there instead, and the rest is enforced.
RuleId schema_rule(Grammar& grammar, const OrderedJson& schema, std::vector<std::string>* left_out = nullptr,
                   const Reporter& reporter = Reporter::silent());

/// Takes it out of OpenAI's wrappers, if it is in them. Throws if it has keys, but none that a schema has.
OrderedJson parse_schema(std::string_view text);

/// What may stand between JSON's tokens: enough to indent, and too little to get lost in.
RuleId space_rule(Grammar& grammar);

}  // namespace hexlm
