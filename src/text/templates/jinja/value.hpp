#pragma once

#include <concepts>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"
#include "text/traced_text.hpp"

namespace hexlm::jinja {

class Value;
struct Callable;

enum class Type { Undefined, None, Bool, Int, Float, String, List, Tuple, Dict, Namespace, Loop, Function };

using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // in the order of insertion, as in Python

/// A Python value, as far as templates see one. Cheap to copy. All but namespaces are immutable, as in the sandbox
/// that transformers renders in, so no value can own itself.
class Value {
 public:
  Value() = default;
  template <std::integral T>
  Value(T number) : type_(std::same_as<T, bool> ? Type::Bool : Type::Int), integer_(static_cast<int64_t>(number)) {}
  Value(double number);
  Value(TracedText text);
  Value(List items, Type type = Type::List);
  Value(Dict entries);
  Value(Callable function);

  /// `name` is what was looked for.
  static Value undefined(std::string_view name);
  static Value none();
  static Value string(std::string_view text, Origin origin = Origin::Template);

  /// Every string in it, keys included, has the given origin.
  static Value from_json(const OrderedJson& json, Origin origin);

  /// Refers to `attributes`, which must outlive it.
  static Value namespace_of(Dict& attributes);

  /// The variable `loop`, at one of the items of a list.
  static Value loop_over(const Value& items, size_t index);

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_integer() const { return is(Type::Bool) || is(Type::Int); }
  bool is_number() const { return is_integer() || is(Type::Float); }
  bool is_list() const { return is(Type::List) || is(Type::Tuple); }

  /// Neither undefined nor none.
  bool is_given() const { return type_ > Type::None; }
  bool truthy() const;

  // Each of these throws for a value of another type. A loop has an integer and a list.
  int64_t integer() const;
  double number() const;
  const TracedText& text() const;
  std::string_view view() const { return text().view(); }
  const List& list() const;
  const Dict& dict() const;
  Dict& attributes() const;
  const Callable& function() const;

  /// "expected <wanted>, but got a list", or "'name' is undefined".
  Error mismatch(std::string_view wanted) const;

 private:
  template <class T>
  const T& payload(bool matches, std::string_view wanted) const;
  void contain(const Value& part);

  Type type_ = Type::Undefined;
  int nesting_ = 0;  // bounds every recursion over a value, its destructor included
  int64_t integer_ = 0;
  std::shared_ptr<void> payload_;
};

struct Builtin;
struct Statement;

/// A builtin, with the value whose method it is; or a macro, with the scope that defined it.
struct Callable {
  const Builtin* builtin = nullptr;
  Value self;
  const Statement* macro = nullptr;
  size_t scope = 0;
};

}  // namespace hexlm::jinja
