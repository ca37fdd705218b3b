#pragma once

#include <functional>

#include "base/json.hpp"

// What the keywords of schemas say about one another, without a grammar.
namespace hexlm {

/// Whether hexlm enforces it. JSON Schema takes any word that is neither this nor the next for an annotation.
bool is_enforced(const std::string& keyword, const OrderedJson& value);
bool is_beyond_us(const std::string& keyword, const OrderedJson& value);

/// What the value of an enforced keyword must be, such as "a list", if it is not. Otherwise empty.
std::string_view missed_form(const std::string& keyword, const OrderedJson& value);

/// The types that hexlm writes for the schema: those that it names, or else those that its keywords are about.
OrderedJson written_types(const OrderedJson& schema);

bool is_of_type(const OrderedJson& value, const OrderedJson& type);

/// One schema for what both allow, which may be `false`. A keyword of `second` that cannot be combined with one of
/// `first` is left out, and named to `on_conflict`.
OrderedJson both_schemas(OrderedJson first, const OrderedJson& second,
                         const std::function<void(const std::string& keyword)>& on_conflict);

/// Gives a schema without $ref and allOf at its top.
using Flattener = std::function<OrderedJson(const OrderedJson&)>;

/// True only if nothing that hexlm writes for `written` is valid by `other`.
bool excludes(const OrderedJson& written, const OrderedJson& other, const Flattener& flatten, int depth = 0);

}  // namespace hexlm
