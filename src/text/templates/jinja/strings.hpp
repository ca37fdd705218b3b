#pragma once

#include <optional>

#include "text/templates/jinja/value.hpp"

// Python's string operations, on text that keeps its origins.
namespace hexlm::jinja {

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
