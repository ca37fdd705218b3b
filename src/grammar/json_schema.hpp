#pragma once

#include "base/json.hpp"
#include "grammar/grammar.hpp"

namespace hexlm {

/// JSON that is valid by the schema. docs/api.md lists the keywords; any other that could make a value invalid is
/// refused with its place.
RuleId schema_rule(Grammar& grammar, const OrderedJson& schema);

/// What may stand between JSON's tokens: enough to indent, and too little to get lost in.
RuleId space_rule(Grammar& grammar);

}  // namespace hexlm
