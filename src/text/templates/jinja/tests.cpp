#include "text/templates/jinja/builtins.hpp"
#include "text/templates/jinja/operations.hpp"

// What may follow `is`.
namespace hexlm::jinja {
namespace {

template <Type... Types>
Value has_type(const Call& call) {
  return (call.self.is(Types) || ...);
}

constexpr auto is_iterable = has_type<Type::Undefined, Type::String, Type::List, Type::Tuple, Type::Dict>;

Value compares(const Call& call, std::string_view op) { return compare(op, call.self, call[0], call.budget); }

Value is_equal(const Call& call) { return compares(call, "=="); }
Value is_unequal(const Call& call) { return compares(call, "!="); }
Value is_less(const Call& call) { return compares(call, "<"); }
Value is_at_most(const Call& call) { return compares(call, "<="); }
Value is_greater(const Call& call) { return compares(call, ">"); }
Value is_at_least(const Call& call) { return compares(call, ">="); }

Value leaves(const Call& call, const Value& divisor, int remainder) {
  return calculate("%", call.self, divisor, call.budget).number() == remainder;
}

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& c) -> Value { return !c.self.is(Type::Undefined); }},
    {"undefined", "", has_type<Type::Undefined>},
    {"none", "", has_type<Type::None>},
    {"string", "", has_type<Type::String>},
    {"mapping", "", has_type<Type::Dict>},
    {"iterable", "", is_iterable},
    {"sequence", "", is_iterable},
    {"boolean", "", has_type<Type::Bool>},
    {"integer", "", has_type<Type::Int>},
    {"float", "", has_type<Type::Float>},
    {"number", "", has_type<Type::Bool, Type::Int, Type::Float>},
    {"callable", "", has_type<Type::Function>},
    {"true", "", [](const Call& c) -> Value { return c.self.is(Type::Bool) && c.self.truthy(); }},
    {"false", "", [](const Call& c) -> Value { return c.self.is(Type::Bool) && !c.self.truthy(); }},
    {"even", "", [](const Call& c) { return leaves(c, 2, 0); }},
    {"odd", "", [](const Call& c) { return leaves(c, 2, 1); }},
    {"divisibleby", "num", [](const Call& c) { return leaves(c, c[0], 0); }},
    {"sameas", "other", [](const Call& c) { return c.self.type() == c[0].type() ? is_equal(c) : Value(false); }},
    {"in", "seq", [](const Call& c) { return compares(c, "in"); }},
    {"==", "other", is_equal},
    {"eq", "other", is_equal},
    {"equalto", "other", is_equal},
    {"!=", "other", is_unequal},
    {"ne", "other", is_unequal},
    {"<", "other", is_less},
    {"lt", "other", is_less},
    {"lessthan", "other", is_less},
    {"<=", "other", is_at_most},
    {"le", "other", is_at_most},
    {">", "other", is_greater},
    {"gt", "other", is_greater},
    {"greaterthan", "other", is_greater},
    {">=", "other", is_at_least},
    {"ge", "other", is_at_least},
};

}  // namespace

const Builtin& test_named(std::string_view name) {
  if (const Builtin* test = find_builtin(kTests, name)) return *test;
  throw Error("the test '{}' is not supported", name);
}

}  // namespace hexlm::jinja
