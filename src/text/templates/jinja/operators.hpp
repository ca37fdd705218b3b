#pragma once

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/value.hpp"

// Python's comparisons and arithmetic.
namespace hexlm::jinja {

bool equal(const Value& a, const Value& b, Budget& budget);
bool less(const Value& a, const Value& b, Budget& budget);
bool contains(const Value& container, const Value& item, Budget& budget);

/// `op` is one of == != < <= > >= in, or "not in".
bool compare(std::string_view op, const Value& a, const Value& b, Budget& budget);

/// `op` is one of + - * / // % ** ~.
Value calculate(std::string_view op, const Value& a, const Value& b, Budget& budget);

/// Null if the key is not there.
const Value* find_entry(const Dict& dict, const Value& key, Budget& budget);

void set_entry(Dict& dict, const Value& key, Value value, Budget& budget);

}  // namespace hexlm::jinja
