#include "text/templates/jinja/operations.hpp"

#include <algorithm>

#include "text/templates/jinja/builtins.hpp"
#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

Value loop_attribute(const List& items, int64_t index, std::string_view name) {
  const int64_t left = std::ssize(items) - index;
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "first") return index == 0;
  if (name == "last") return left == 1;
  if (name == "length") return items.size();
  if (name == "revindex") return left;
  if (name == "revindex0") return left - 1;
  if (name == "previtem" && index > 0) return items[index - 1];
  if (name == "nextitem" && left > 1) return items[index + 1];
  return Value::undefined(name);
}

/// Where the character `count` characters after `at` starts.
size_t skip_characters(std::string_view text, size_t at, int64_t count) {
  for (; count > 0; --count) utf8::next(text, at);
  return at;
}

TracedText substring(const TracedText& text, int64_t first, int64_t count) {
  const size_t begin = skip_characters(text.view(), 0, first);
  return text.slice(begin, skip_characters(text.view(), begin, count));
}

int64_t scanned_length(const Value& sequence, Budget& budget) {
  if (sequence.is(Type::String)) budget.spend_scanning(sequence.view().size());
  return static_cast<int64_t>(length_of(sequence));
}

Value item_at(const Value& sequence, int64_t index, Budget& budget) {
  const int64_t length = scanned_length(sequence, budget);
  if (index < -length || index >= length) return Value::undefined(fmt::format("item {}", index));
  if (index < 0) index += length;
  return sequence.is_list() ? sequence.list()[index] : substring(sequence.text(), index, 1);
}

}  // namespace

Value attribute_of(const Value& value, const Value& name, Budget& budget) {
  if (const Builtin* method = find_method(value.type(), name.view())) return Callable{method, value};
  return item_of(value, name, budget);
}

Value item_of(const Value& value, const Value& key, Budget& budget) {
  if (value.is(Type::Undefined)) throw value.mismatch("something to look into");
  if (value.is(Type::Dict) || value.is(Type::Namespace)) {
    if (const Value* found = find_entry(value.is(Type::Dict) ? value.dict() : value.attributes(), key, budget)) {
      return *found;
    }
  }
  if (key.is_integer() && (value.is_list() || value.is(Type::String))) return item_at(value, key.integer(), budget);
  if (!key.is(Type::String)) return {};
  if (const Builtin* method = find_method(value.type(), key.view())) return Callable{method, value};
  return value.is(Type::Loop) ? loop_attribute(value.list(), value.integer(), key.view())
                              : Value::undefined(key.view());
}

Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  if (!value.is_list() && !value.is(Type::String)) throw value.mismatch("a list or a string to slice");
  const int64_t length = scanned_length(value, budget);
  const int64_t stride = step.is(Type::None) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("the step of a slice is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is(Type::None)) return fallback;
    return std::clamp(given.integer() < 0 ? given.integer() + length : given.integer(), low, high);
  };
  const int64_t first = bound(start, stride > 0 ? low : high);
  const int64_t end = bound(stop, stride > 0 ? high : low);
  if (value.is(Type::String) && stride == 1) return substring(value.text(), first, end - first);

  const List characters = value.is_list() ? List() : items_of(value, budget);
  const List& items = value.is_list() ? value.list() : characters;
  List picked;
  for (int64_t at = first; stride > 0 ? at < end : at > end; at += stride) picked.push_back(items[at]);
  budget.spend(picked.size());
  if (value.is_list()) return {std::move(picked), value.type()};
  TracedText text;
  for (const Value& character : picked) text.append(character.text());
  return text;
}

List items_of(const Value& value, Budget& budget) {
  budget.spend(length_of(value));
  if (value.is(Type::Undefined)) return {};
  if (value.is(Type::String)) return characters_of(value.text());
  if (!value.is(Type::Dict)) return value.list();
  List keys;
  for (const auto& entry : value.dict()) keys.push_back(entry.first);
  return keys;
}

List pairs_of(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict) pairs.emplace_back(List{key, value}, Type::Tuple);
  return pairs;
}

size_t length_of(const Value& value) {
  if (value.is(Type::Undefined)) return 0;
  if (value.is(Type::String)) return utf8::length(value.view());
  return value.is(Type::Dict) ? value.dict().size() : value.list().size();
}

}  // namespace hexlm::jinja
