#include <algorithm>
#include <charconv>

#include "text/templates/jinja/builtins.hpp"
#include "text/templates/jinja/operations.hpp"

// The methods of Python's types that do not change a value.
namespace hexlm::jinja {
namespace {

template <Side Which>
Value strip_method(const Call& call) {
  return strip(call.self.text(), Which, call.optional_text(0));
}

template <Side From>
Value split_method(const Call& call) {
  return split(call.self.text(), call.optional_text(0), call.integer_or(1, -1), From);
}

template <Case Wanted>
Value case_method(const Call& call) {
  return change_case(call.self.text(), Wanted);
}

template <Side Which>
Value has_affix(const Call& call) {
  const List affixes = call[0].is(Type::Tuple) ? items_of(call[0], call.budget) : List(1, call[0]);
  return std::any_of(affixes.begin(), affixes.end(), [&](const Value& affix) {
    call.budget.spend_copying(affix.view().size());
    return Which == Side::Left ? call.self.view().starts_with(affix.view()) : call.self.view().ends_with(affix.view());
  });
}

template <Side Which>
Value remove_affix(const Call& call) {
  const TracedText& text = call.self.text();
  const size_t size = has_affix<Which>(call).truthy() ? call[0].view().size() : 0;
  return Which == Side::Left ? text.slice(size, text.size()) : text.slice(0, text.size() - size);
}

/// In characters, or -1.
template <Side From>
Value find_substring(const Call& call) {
  if (call[0].view().empty()) return From == Side::Left ? 0 : length_of(call.self);
  const List parts = split(call.self.text(), call[0].view(), 1, From);
  return parts.size() == 1 ? Value(-1) : Value(length_of(parts[0]));
}

Value count_substrings(const Call& call) {
  if (call[0].view().empty()) return length_of(call.self) + 1;
  const List parts = split(call.self.text(), call[0].view(), -1, Side::Left);
  call.budget.spend(parts.size());
  return parts.size() - 1;
}

Value join_strings(const Call& call) {
  TracedText out;
  for (bool first = true; const Value& item : items_of(call[0], call.budget)) {
    if (!std::exchange(first, false)) out.append(call.self.text());
    out.append(item.text());
  }
  return out;
}

const Value& format_argument(const Arguments& arguments, std::string_view field, size_t& next) {
  for (const auto& [name, value] : arguments.named) {
    if (name == field) return value;
  }
  size_t index = field.empty() ? next++ : SIZE_MAX;
  const char* end = field.data() + field.size();
  if (std::from_chars(field.data(), end, index).ptr != end || index >= arguments.positional.size()) {
    throw Error("format has no argument for the field {{{}}}", field);
  }
  return arguments.positional[index];
}

/// Fills {}, {0} and {name}.
Value format_fields(const Call& call) {
  const TracedText& format = call.self.text();
  const std::string_view view = format.view();
  TracedText out;
  size_t copied = 0;
  for (size_t at = 0, next = 0; (at = view.find_first_of("{}", copied)) != std::string_view::npos;) {
    const bool doubled = at + 1 < view.size() && view[at + 1] == view[at];
    const size_t close = doubled ? at + 1 : view.find('}', at);
    if (close == at || close == std::string_view::npos) throw Error("a format has an unmatched brace");
    out.append(format, std::exchange(copied, close + 1), doubled ? close : at);
    if (!doubled) print(out, format_argument(call.arguments, view.substr(at + 1, close - at - 1), next), call.budget);
  }
  out.append(format, copied, format.size());
  return out;
}

constexpr Builtin kStringMethods[] = {
    {"strip", "chars", strip_method<Side::Both>},
    {"lstrip", "chars", strip_method<Side::Left>},
    {"rstrip", "chars", strip_method<Side::Right>},
    {"split", "sep maxsplit", split_method<Side::Left>},
    {"rsplit", "sep maxsplit", split_method<Side::Right>},
    {"splitlines", "keepends", [](const Call& c) -> Value { return split_lines(c.self.text(), c[0].truthy()); }},
    {"startswith", "prefix", has_affix<Side::Left>},
    {"endswith", "suffix", has_affix<Side::Right>},
    {"removeprefix", "prefix", remove_affix<Side::Left>},
    {"removesuffix", "suffix", remove_affix<Side::Right>},
    {"lower", "", case_method<Case::Lower>},
    {"upper", "", case_method<Case::Upper>},
    {"capitalize", "", case_method<Case::Capitalized>},
    {"title", "", case_method<Case::TitleAfterLetters>},
    {"replace", "old new count",
     [](const Call& c) -> Value { return replace(c.self.text(), c[0].view(), c[1].text(), c.integer_or(2, -1)); }},
    {"find", "sub", find_substring<Side::Left>},
    {"rfind", "sub", find_substring<Side::Right>},
    {"count", "sub", count_substrings},
    {"join", "iterable", join_strings},
    {"format", "*", format_fields},
};

Value get_entry(const Call& call) {
  if (const Value* found = find_entry(call.self.dict(), call[0], call.budget)) return *found;
  return call[1].is_given() ? call[1] : Value::none();
}

Value list_values(const Call& call) {
  List values;
  for (const auto& entry : call.self.dict()) values.push_back(entry.second);
  return values;
}

constexpr Builtin kDictMethods[] = {
    {"get", "key default", get_entry},
    {"items", "", [](const Call& c) -> Value { return pairs_of(c.self.dict()); }},
    {"keys", "", [](const Call& c) -> Value { return items_of(c.self, c.budget); }},
    {"values", "", list_values},
};

Value index_of_item(const Call& call) {
  const List& items = call.self.list();
  for (size_t index = 0; index < items.size(); ++index) {
    if (equal(items[index], call[0], call.budget)) return index;
  }
  throw Error("the list does not hold the item whose index is wanted");
}

Value count_items(const Call& call) {
  const List& items = call.self.list();
  return std::count_if(items.begin(), items.end(),
                       [&](const Value& item) { return equal(item, call[0], call.budget); });
}

constexpr Builtin kListMethods[] = {{"index", "value", index_of_item}, {"count", "value", count_items}};

Value cycle_arguments(const Call& call) {
  if (call.arguments.positional.empty()) throw Error("loop.cycle has nothing to cycle through");
  return call[call.self.integer() % call.arguments.positional.size()];
}

constexpr Builtin kLoopMethods[] = {{"cycle", "*", cycle_arguments}};

}  // namespace

const Builtin* find_method(Type type, std::string_view name) {
  switch (type) {
    case Type::String: return find_builtin(kStringMethods, name);
    case Type::Dict: return find_builtin(kDictMethods, name);
    case Type::List:
    case Type::Tuple: return find_builtin(kListMethods, name);
    case Type::Loop: return find_builtin(kLoopMethods, name);
    default: return nullptr;
  }
}

}  // namespace hexlm::jinja
