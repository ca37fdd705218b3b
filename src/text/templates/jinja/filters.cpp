#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "text/templates/jinja/builtins.hpp"
#include "text/templates/jinja/operations.hpp"

// What may follow `|`. Where Jinja's filters give a generator, these give a list.
namespace hexlm::jinja {
namespace {

// Numbers

std::optional<double> parse_number(const Value& value) {
  if (value.is(Type::Undefined)) throw value.mismatch("a number");
  if (value.is_number()) return value.number();
  if (!value.is(Type::String)) return std::nullopt;
  const std::string text(strip(value.text(), Side::Both).view());
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const bool decimal = !text.empty() && text.find_first_not_of("0123456789+-.eE") == std::string::npos;
  return decimal && *end == '\0' ? std::optional(number) : std::nullopt;
}

Value to_integer(const Call& call) {
  if (call.self.is_integer()) return call.self.integer();
  const auto number = parse_number(call.self);
  if (number && std::abs(*number) < 0x1p63) return static_cast<int64_t>(*number);
  return call[0].is(Type::Undefined) ? Value(0) : call[0];
}

Value to_float(const Call& call) {
  if (const auto number = parse_number(call.self)) return *number;
  return call[0].is(Type::Undefined) ? Value(0.0) : call[0];
}

Value absolute(const Call& call) { return calculate(call.self.number() < 0 ? "-" : "+", 0, call.self, call.budget); }

// Text

template <Case Wanted>
Value case_filter(const Call& call) {
  return change_case(call.printed(), Wanted);
}

Value replace_filter(const Call& call) {
  return replace(call.printed(), to_text(call[0], call.budget).view(), to_text(call[1], call.budget),
                 call.integer_or(2, -1));
}

/// A string as it is, or that many spaces.
TracedText indentation(const Value& width, Budget& budget) {
  return (width.is(Type::String) ? width : calculate("*", Value::string(" "), width, budget)).text();
}

Value indent_lines(const Call& call) {
  const TracedText margin = indentation(call[0].is_given() ? call[0] : Value(4), call.budget);
  TracedText text = call.self.text();
  text.append("\n");
  const List lines = split_lines(text, /*keep_ends=*/false);
  call.budget.spend(lines.size());
  TracedText out;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (index > 0) out.append("\n");
    if (index == 0 ? call[1].truthy() : lines[index].truthy() || call[2].truthy()) out.append(margin);
    out.append(lines[index].text());
  }
  return out;
}

Value dump_json(const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].truthy(), .sort_keys = call[3].truthy()};
  if (call[1].is_given()) {
    style.indent = indentation(call[1], call.budget).view();
    style.item_separator = ",";
  }
  if (call[2].is_given()) {
    style.item_separator = item_of(call[2], 0, call.budget).view();
    style.key_separator = item_of(call[2], 1, call.budget).view();
  }
  return to_json(call.self, style, call.budget);
}

// Lists

/// Follows a path such as "function.name" or "args.0". With no path, gives the item itself.
Value follow_path(Value item, const Value& path, Budget& budget) {
  if (!path.is(Type::String)) return path.is_given() ? item_of(item, path, budget) : item;
  budget.spend_scanning(path.view().size());
  for (const Value& key : split(path.text(), ".", -1, Side::Left)) {
    const std::string_view name = key.view();
    const bool is_index =
        !name.empty() && name.size() < 10 && name.find_first_not_of("0123456789") == std::string_view::npos;
    item = item_of(item, is_index ? Value(std::stoi(std::string(name))) : key, budget);
    budget.spend(1);
  }
  return item;
}

/// The arguments after the first `used`, for another builtin.
Arguments remaining_arguments(const Call& call, size_t used) {
  const List& all = call.arguments.positional;
  call.budget.spend(all.size() + call.arguments.named.size());
  return {List(all.begin() + std::min(used, all.size()), all.end()), call.arguments.named};
}

Value named_argument(const Call& call, std::string_view wanted) {
  for (const auto& [name, value] : call.arguments.named) {
    if (name == wanted) return value;
  }
  return {};
}

/// Jinja's map and select take anything false, none included, for an empty list.
List items_if_any(const Call& call) { return call.self.truthy() ? items_of(call.self, call.budget) : List(); }

Value map_items(const Call& call) {
  const Value path = named_argument(call, "attribute");
  const Value fallback = named_argument(call, "default");
  List items = items_if_any(call);
  for (Value& item : items) {
    if (path.is_given() && call.arguments.positional.empty()) {
      item = follow_path(item, path, call.budget);
      if (item.is(Type::Undefined) && fallback.is_given()) item = fallback;
    } else {
      const Descent descent(call.runtime.depth, kMaxDepth);
      item = invoke(filter_named(call[0].view()), item, remaining_arguments(call, 1), call.runtime);
    }
  }
  return items;
}

template <bool Keep, bool ByAttribute>
Value select_items(const Call& call) {
  const size_t test = ByAttribute ? 1 : 0;
  List kept;
  for (const Value& item : items_if_any(call)) {
    Value verdict = ByAttribute ? follow_path(item, call[0], call.budget) : item;
    if (call[test].is_given()) {
      verdict = invoke(test_named(call[test].view()), verdict, remaining_arguments(call, test + 1), call.runtime);
    }
    if (verdict.truthy() == Keep) kept.push_back(item);
  }
  return kept;
}

Value join_items(const Call& call) {
  const TracedText separator = to_text(call[0], call.budget);
  TracedText out;
  for (bool first = true; const Value& item : items_of(call.self, call.budget)) {
    if (!std::exchange(first, false)) out.append(separator);
    print(out, follow_path(item, call[1], call.budget), call.budget);
  }
  return out;
}

Value sum_items(const Call& call) {
  Value total = call[1].is_given() ? call[1] : Value(0);
  for (const Value& item : items_of(call.self, call.budget)) {
    total = calculate("+", total, follow_path(item, call[0], call.budget), call.budget);
  }
  return total;
}

template <int Index>
Value end_item(const Call& call) {
  const bool indexable = call.self.is_list() || call.self.is(Type::String);
  return item_of(indexable ? call.self : Value(items_of(call.self, call.budget)), Index, call.budget);
}

Value reverse_items(const Call& call) {
  const Value sequence = call.self.is(Type::String) ? call.self : Value(items_of(call.self, call.budget));
  return slice_of(sequence, Value::none(), Value::none(), -1, call.budget);
}

/// How items are told apart and ordered: by what a path leads to, and unless asked otherwise without regard to case.
struct SortKey {
  const Value& case_sensitive;
  const Value& path;
  Budget& budget;

  Value operator()(const Value& item) const {
    Value key = follow_path(item, path, budget);
    if (!key.is(Type::String) || case_sensitive.truthy()) return key;
    budget.spend_scanning(key.view().size());
    return change_case(key.text(), Case::Lower);
  }
};

List sorted_items(List items, const SortKey& key, bool descending) {
  Dict keyed;
  for (const Value& item : items) keyed.emplace_back(key(item), item);
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    return descending ? less(b.first, a.first, key.budget) : less(a.first, b.first, key.budget);
  });
  std::transform(keyed.begin(), keyed.end(), items.begin(), [](const auto& entry) { return entry.second; });
  return items;
}

Value sort_items(const Call& call) {
  return sorted_items(items_of(call.self, call.budget), {call[1], call[2], call.budget}, call[0].truthy());
}

Value sort_entries(const Call& call) {
  const Value column = call.optional_text(1) == "value" ? 1 : 0;
  return sorted_items(pairs_of(call.self.dict()), {call[0], column, call.budget}, call[2].truthy());
}

template <bool Largest>
Value extreme_item(const Call& call) {
  const List items = sorted_items(items_of(call.self, call.budget), {call[0], call[1], call.budget}, Largest);
  return items.empty() ? Value() : items.front();
}

Value unique_items(const Call& call) {
  const SortKey key_of{call[0], call[1], call.budget};
  Dict seen;
  List items;
  for (const Value& item : items_of(call.self, call.budget)) {
    set_entry(seen, key_of(item), item, call.budget);
    if (seen.size() > items.size()) items.push_back(item);
  }
  return items;
}

// Any value

Value or_default(const Call& call) {
  if (call[1].truthy() ? call.self.truthy() : !call.self.is(Type::Undefined)) return call.self;
  return call[0].is(Type::Undefined) ? Value::string("") : call[0];
}

Value length_filter(const Call& call) { return length_of(call.self); }

Value string_filter(const Call& call) { return call.printed(); }

constexpr Builtin kFilters[] = {
    {"abs", "", absolute},
    {"capitalize", "", case_filter<Case::Capitalized>},
    {"count", "", length_filter},
    {"d", "default_value boolean", or_default},
    {"default", "default_value boolean", or_default},
    {"dictsort", "case_sensitive by reverse", sort_entries},
    {"first", "", end_item<0>},
    {"float", "default", to_float},
    {"format", "*",
     [](const Call& c) { return calculate("%", c.printed(), Value(c.arguments.positional, Type::Tuple), c.budget); }},
    {"indent", "width first blank", indent_lines},
    {"int", "default", to_integer},
    {"items", "", [](const Call& c) -> Value { return c.self.is(Type::Undefined) ? List() : pairs_of(c.self.dict()); }},
    {"join", "d attribute", join_items},
    {"last", "", end_item<-1>},
    {"length", "", length_filter},
    {"list", "", [](const Call& c) -> Value { return items_of(c.self, c.budget); }},
    {"lower", "", case_filter<Case::Lower>},
    {"map", "*", map_items},
    {"max", "case_sensitive attribute", extreme_item<true>},
    {"min", "case_sensitive attribute", extreme_item<false>},
    {"reject", "*", select_items<false, false>},
    {"rejectattr", "*", select_items<false, true>},
    {"replace", "old new count", replace_filter},
    {"reverse", "", reverse_items},
    {"safe", "", string_filter},
    {"select", "*", select_items<true, false>},
    {"selectattr", "*", select_items<true, true>},
    {"sort", "reverse case_sensitive attribute", sort_items},
    {"string", "", string_filter},
    {"sum", "attribute start", sum_items},
    {"title", "", case_filter<Case::TitleAfterSpaces>},
    {"tojson", "ensure_ascii indent separators sort_keys", dump_json},
    {"trim", "chars", [](const Call& c) -> Value { return strip(c.printed(), Side::Both, c.optional_text(0)); }},
    {"unique", "case_sensitive attribute", unique_items},
    {"upper", "", case_filter<Case::Upper>},
};

}  // namespace

const Builtin& filter_named(std::string_view name) {
  if (const Builtin* filter = find_builtin(kFilters, name)) return *filter;
  throw Error("the filter '{}' is not supported", name);
}

}  // namespace hexlm::jinja
