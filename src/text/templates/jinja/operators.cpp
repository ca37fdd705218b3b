#include "text/templates/jinja/operations.hpp"

#include <algorithm>
#include <cmath>

#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

/// The index of the key, or the size of the mapping.
size_t index_of_key(const Dict& dict, const Value& key, Budget& budget) {
  size_t index = 0;
  while (index < dict.size() && !equal(dict[index].first, key, budget)) ++index;
  return index;
}

/// The number of items at the start of both lists that are equal.
size_t shared_items(const List& a, const List& b, Budget& budget) {
  size_t count = 0;
  while (count < std::min(a.size(), b.size()) && equal(a[count], b[count], budget)) ++count;
  return count;
}

Value calculate_floats(std::string_view op, double a, double b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op == "**") return std::pow(a, b);
  if (b == 0) throw Error("division by zero");
  if (op == "/") return a / b;
  const double quotient = std::floor(a / b);
  return op == "//" ? quotient : a - quotient * b;
}

/// Throws where Python's integers would grow past 64 bits.
int64_t calculate_integers(std::string_view op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (op == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == "**") {
    // Past 64, only the powers of -1, 0 and 1 fit, and those depend on the parity alone.
    for (int64_t i = std::min(b, 64 + b % 2); i > 0; --i) overflow |= __builtin_mul_overflow(result, a, &result);
  } else if (b == 0) {
    throw Error("division by zero");
  } else if (b == -1) {
    return op == "%" ? 0 : calculate_integers("-", 0, a);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = op == "%" ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
  }
  if (overflow) throw Error("{} {} {} does not fit in 64 bits", a, op, b);
  return result;
}

Value concatenate(const Value& a, const Value& b, Budget& budget) {
  if (a.is_list()) {
    if (b.type() != a.type()) throw b.mismatch("the same kind of list after +");
    budget.spend(a.list().size() + b.list().size());
    List items = a.list();
    items.insert(items.end(), b.list().begin(), b.list().end());
    return {std::move(items), a.type()};
  }
  if (!b.is(Type::String)) throw b.mismatch("a string after +");
  return calculate("~", a, b, budget);
}

Value repeat(const Value& part, int64_t count, Budget& budget) {
  if (!part.truthy()) return part;
  TracedText text;
  List items;
  for (int64_t i = 0; i < count; ++i) {
    budget.spend(part.is_list() ? part.list().size() : 1);
    if (part.is_list()) {
      items.insert(items.end(), part.list().begin(), part.list().end());
      check_item_count(items.size());
    } else {
      print(text, part, budget);
    }
  }
  return part.is_list() ? Value(std::move(items), part.type()) : Value(std::move(text));
}

/// The % of a string, for %s, %d and %%.
Value interpolate(const TracedText& format, const List& arguments, Budget& budget) {
  budget.spend_scanning(format.size());
  TracedText out;
  size_t copied = 0;
  size_t used = 0;
  for (size_t at = 0; (at = format.view().find('%', copied)) != std::string_view::npos; copied = at + 2) {
    const std::string_view directive = format.view().substr(at, 2);
    out.append(format, copied, directive == "%%" ? at + 1 : at);
    if (directive == "%%") continue;
    if (directive != "%s" && directive != "%d") throw Error("only %s, %d and %% are supported in a format");
    if (used == arguments.size()) throw Error("the format has more places than arguments");
    const Value& argument = arguments[used++];
    print(out, directive == "%d" ? Value(argument.integer()) : argument, budget);
  }
  if (used != arguments.size()) throw Error("the format has fewer places than arguments");
  out.append(format, copied, format.size());
  return out;
}

}  // namespace

bool equal(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type() != b.type()) return false;
  switch (a.type()) {
    case Type::String: budget.spend_copying(std::min(a.view().size(), b.view().size())); return a.view() == b.view();
    case Type::List:
    case Type::Tuple:
      return a.list().size() == b.list().size() && shared_items(a.list(), b.list(), budget) == a.list().size();
    case Type::Dict:
      return a.dict().size() == b.dict().size() &&
             std::all_of(a.dict().begin(), a.dict().end(), [&](const auto& entry) {
               const Value* other = find_entry(b.dict(), entry.first, budget);
               return other && equal(entry.second, *other, budget);
             });
    case Type::Namespace: return &a.attributes() == &b.attributes();
    default: return !a.is_given();
  }
}

bool less(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (a.is_integer() && b.is_integer()) return a.integer() < b.integer();
  if (a.is(Type::String)) {
    budget.spend_copying(std::min(a.view().size(), b.view().size()));
    return a.view() < b.view();
  }
  if (!a.is_list()) return a.number() < b.number();
  const size_t at = shared_items(a.list(), b.list(), budget);
  return at < b.list().size() && (at == a.list().size() || less(a.list()[at], b.list()[at], budget));
}

bool contains(const Value& container, const Value& item, Budget& budget) {
  if (container.is(Type::Undefined)) return false;
  if (container.is(Type::Dict)) return find_entry(container.dict(), item, budget) != nullptr;
  if (container.is(Type::String)) {
    budget.spend_scanning(container.view().size());
    return utf8::find(container.view(), item.view()) != std::string_view::npos;
  }
  const List& items = container.list();
  return std::any_of(items.begin(), items.end(), [&](const Value& other) { return equal(other, item, budget); });
}

bool compare(std::string_view op, const Value& a, const Value& b, Budget& budget) {
  if (op == "==" || op == "!=") return equal(a, b, budget) == (op == "==");
  if (op.ends_with("in")) return contains(b, a, budget) == (op == "in");
  return (op[0] == '<' ? less(a, b, budget) : less(b, a, budget)) || (op.ends_with('=') && equal(a, b, budget));
}

Value calculate(std::string_view op, const Value& a, const Value& b, Budget& budget) {
  if (op == "~") {
    TracedText text = to_text(a, budget);
    print(text, b, budget);
    return text;
  }
  const auto is_sequence = [](const Value& value) { return value.is(Type::String) || value.is_list(); };
  if (op == "+" && is_sequence(a)) return concatenate(a, b, budget);
  if (op == "*" && is_sequence(a)) return repeat(a, b.integer(), budget);
  if (op == "*" && is_sequence(b)) return repeat(b, a.integer(), budget);
  if (op == "%" && a.is(Type::String)) return interpolate(a.text(), b.is(Type::Tuple) ? b.list() : List(1, b), budget);
  if (a.is_integer() && b.is_integer() && op != "/" && (op != "**" || b.integer() >= 0)) {
    return calculate_integers(op, a.integer(), b.integer());
  }
  const double left = a.number();
  return calculate_floats(op, left, b.number());
}

const Value* find_entry(const Dict& dict, const Value& key, Budget& budget) {
  const size_t index = index_of_key(dict, key, budget);
  return index < dict.size() ? &dict[index].second : nullptr;
}

void set_entry(Dict& dict, const Value& key, Value value, Budget& budget) {
  const size_t index = index_of_key(dict, key, budget);
  if (index == dict.size()) dict.emplace_back(key, Value());
  dict[index].second = std::move(value);
}

}  // namespace hexlm::jinja
