#pragma once

#include <ctime>
#include <deque>
#include <optional>
#include <span>

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/value.hpp"

namespace hexlm::jinja {

/// What lives as long as one rendering.
struct Runtime {
  Budget budget;
  std::tm now = {};
  int depth = 0;
  std::deque<Dict> namespaces;  // they may refer to each other, so no value owns one
};

struct Arguments {
  List positional;
  std::vector<std::pair<std::string_view, Value>> named;
};

/// What a builtin is called with. Arguments for the parameters that it declares are all positional by now.
struct Call {
  const Value& self;  // what is filtered or tested, or has the method
  Arguments arguments;
  Runtime& runtime;
  Budget& budget = runtime.budget;

  /// Undefined if it was left out.
  const Value& operator[](size_t index) const;

  int64_t integer_or(size_t index, int64_t fallback) const;
  std::optional<std::string_view> optional_text(size_t index) const;

  /// `self` as it would print.
  TracedText printed() const;
};

/// A filter, a test, a method or a global function.
struct Builtin {
  std::string_view name;
  std::string_view parameters;  // their names between spaces, or "*" for any arguments
  Value (*run)(const Call& call);
};

Value invoke(const Builtin& builtin, const Value& self, Arguments arguments, Runtime& runtime);

// These two throw for an unknown name.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

// These return null for one.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_method(Type type, std::string_view name);
const Builtin* find_function(std::string_view name);

}  // namespace hexlm::jinja
