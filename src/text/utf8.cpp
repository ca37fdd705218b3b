#include "text/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "base/error.hpp"

namespace hexlm::utf8 {
namespace {

/// The longest start of a text that is, or could become, one character.
struct Sequence {
  enum State { Whole, Unfinished, Broken } state;
  size_t size;
};

Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Sequence::Whole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Sequence::Broken, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t at = 1; at < size; ++at, low = 0x80, high = 0xBF) {
    if (at == bytes.size()) return {Sequence::Unfinished, at};
    const auto byte = static_cast<unsigned char>(bytes[at]);
    if (byte < low || byte > high) return {Sequence::Broken, at};
  }
  return {Sequence::Whole, size};
}

size_t valid_prefix(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.state != Sequence::Whole) break;
    at += sequence.size;
  }
  return at;
}

}  // namespace

void check(std::string_view text, std::string_view what) {
  const size_t at = valid_prefix(text);
  if (at == text.size()) return;
  throw Error("{} is not UTF-8: it has the byte 0x{:02X} at offset {}", what, static_cast<unsigned char>(text[at]), at)
      .with_hint("convert it to UTF-8, for instance with iconv.");
}

size_t append_repaired(std::string& out, std::string_view bytes, bool at_end) {
  for (size_t at = 0;;) {
    const size_t valid = valid_prefix(bytes.substr(at));
    out += bytes.substr(at, valid);
    at += valid;
    if (at == bytes.size()) return at;
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.state == Sequence::Unfinished && !at_end) return at;
    append(out, 0xFFFD);
    at += sequence.size;
  }
}

void append(std::string& out, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(more == 0 ? code : 0xFF80U >> more | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

size_t length(std::string_view text) { return std::count_if(text.begin(), text.end(), starts_character); }

size_t find(std::string_view text, std::string_view part, size_t from) {
  if (part.size() <= 1 || from >= text.size()) return text.find(part, from);
  const void* found = ::memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

bool is_space(char32_t code) {
  if (code <= 0x85) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_digit(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)) == UTF8PROC_CATEGORY_ND; }

bool is_word(char32_t code) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  const bool joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         joiner;
}

}  // namespace hexlm::utf8
