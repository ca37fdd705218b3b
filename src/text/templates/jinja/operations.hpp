#pragma once

#include <optional>
#include <string>

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/value.hpp"

// What templates can do with values.
namespace hexlm::jinja {

// Reaching into a value. What is not there is undefined; reaching into an undefined value throws.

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

// Python's comparisons and arithmetic.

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

/// Appends Python's str(value). An undefined value prints nothing.
void print(TracedText& out, const Value& value, Budget& budget);

TracedText to_text(const Value& value, Budget& budget);

/// The arguments of json.dumps, with the defaults of transformers' tojson, which does not escape HTML.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

TracedText to_json(const Value& value, const JsonStyle& style, Budget& budget);

// Python's string methods.

/// What str.isspace() accepts.
bool is_blank(char32_t code);

enum class Side { Left, Right, Both };

/// Strips `characters`, or else white space.
TracedText strip(const TracedText& text, Side side, std::optional<std::string_view> characters = std::nullopt);

/// Cuts at `separator`, or else at runs of white space, from the left or the right. A negative `most` is no limit.
List split(const TracedText& text, std::optional<std::string_view> separator, int64_t most, Side from);

List split_lines(const TracedText& text, bool keep_ends);

/// Each character as a string.
List characters_of(const TracedText& text);

TracedText replace(const TracedText& text, std::string_view old, const TracedText& replacement, int64_t most);

enum class Case {
  Lower,
  Upper,
  Capitalized,
  TitleAfterLetters,  // str.title(): "They'Re"
  TitleAfterSpaces,   // the filter: "They're"
};

/// Maps one character to one, so "ß" does not become "SS".
TracedText change_case(const TracedText& text, Case wanted);

}  // namespace hexlm::jinja
