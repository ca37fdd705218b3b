#pragma once

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/value.hpp"

// Reaching into a value. What is not there is undefined; reaching into an undefined value throws.
namespace hexlm::jinja {

/// `value.name`: a method, or else an entry.
Value attribute_of(const Value& value, const Value& name, Budget& budget);

/// `value[key]`: an entry or an item, or else a method.
Value item_of(const Value& value, const Value& key, Budget& budget);

/// `value[start:stop:step]`, where a bound that was left out is none.
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step, Budget& budget);

/// What a loop visits: items, keys or characters.
List items_of(const Value& value, Budget& budget);

/// A mapping as (key, value) tuples.
List pairs_of(const Dict& dict);

size_t length_of(const Value& value);

}  // namespace hexlm::jinja
