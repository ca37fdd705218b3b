#pragma once

#include <string>
#include <string_view>

namespace hexlm::utf8 {

/// Throws unless `text` is UTF-8. The error begins with `what`, and gives the offset.
void check(std::string_view text, std::string_view what);

/// Appends `bytes`, with one U+FFFD for each broken character. Unless `at_end`, a last character that more bytes
/// could complete is left out. Returns the number of bytes taken.
size_t append_repaired(std::string& out, std::string_view bytes, bool at_end = true);

/// The code must be at most U+10FFFF, and no surrogate.
void append(std::string& out, char32_t code);

// The rest takes valid UTF-8, and offsets at which a character starts.

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

/// The character at `at`, which moves past it.
inline char32_t next(std::string_view text, size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at++]);
  if (lead < 0x80) return lead;
  const int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  char32_t code = lead & (0x3F >> more);
  for (int i = 0; i < more; ++i) code = code << 6 | (text[at++] & 0x3F);
  return code;
}

/// The character before `at`, which moves to its start.
inline char32_t previous(std::string_view text, size_t& at) {
  while (!starts_character(text[--at])) continue;
  size_t start = at;
  return next(text, start);
}

/// Where the run of characters that starts at `at` and satisfies `belongs` ends.
template <class Predicate>
size_t skip_forward(std::string_view text, size_t at, const Predicate& belongs) {
  for (size_t ahead = at; ahead < text.size() && belongs(next(text, ahead));) at = ahead;
  return at;
}

/// Where the run of characters that ends at `at` and satisfies `belongs` starts.
template <class Predicate>
size_t skip_backward(std::string_view text, size_t at, const Predicate& belongs) {
  for (size_t behind = at; behind > 0 && belongs(previous(text, behind));) at = behind;
  return at;
}

/// The number of characters.
size_t length(std::string_view text);

/// As `std::string_view::find`, but never quadratic.
size_t find(std::string_view text, std::string_view part, size_t from = 0);

/// Unicode's White_Space.
bool is_space(char32_t code);

/// Of any script.
bool is_digit(char32_t code);

/// What \w matches: letters, marks, digits and connectors.
bool is_word(char32_t code);

}  // namespace hexlm::utf8
