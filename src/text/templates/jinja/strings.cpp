#include "text/templates/jinja/operations.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "text/templates/jinja/limits.hpp"
#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

void add_slice(List& parts, const TracedText& text, size_t begin, size_t end) {
  check_item_count(parts.size() + 1);
  parts.emplace_back(text.slice(begin, end));
}

TracedText mirrored(const TracedText& text) {
  TracedText out;
  for (size_t begin = text.size(), end = begin; end > 0; end = begin) {
    utf8::previous(text.view(), begin);
    out.append(text, begin, end);
  }
  return out;
}

List split_at_blanks(const TracedText& text, int64_t most) {
  const std::string_view view = text.view();
  List parts;
  for (size_t at = 0; (at = utf8::skip_forward(view, at, is_blank)) < view.size();) {
    const auto in_word = [](char32_t code) { return !is_blank(code); };
    const size_t end = std::ssize(parts) == most ? view.size() : utf8::skip_forward(view, at, in_word);
    add_slice(parts, text, std::exchange(at, end), end);
  }
  return parts;
}

List split_at(const TracedText& text, std::string_view separator, int64_t most) {
  if (separator.empty()) throw Error("the separator is empty");
  List parts;
  size_t begin = 0;
  while (std::ssize(parts) != most) {
    const size_t end = utf8::find(text.view(), separator, begin);
    if (end == std::string_view::npos) break;
    add_slice(parts, text, std::exchange(begin, end + separator.size()), end);
  }
  add_slice(parts, text, begin, text.size());
  return parts;
}

bool ends_line(char32_t code) {
  return std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029").find(code) != std::u32string_view::npos;
}

bool starts_word(Case wanted, char32_t before) {
  if (wanted == Case::TitleAfterSpaces) {
    return is_blank(before) || std::u32string_view(U"-({[<").find(before) != std::u32string_view::npos;
  }
  const auto category = utf8proc_category(static_cast<int32_t>(before));
  return wanted == Case::TitleAfterLetters && (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT);
}

}  // namespace

bool is_blank(char32_t code) { return utf8::is_space(code) || (code >= 0x1C && code <= 0x1F); }

TracedText strip(const TracedText& text, Side side, std::optional<std::string_view> characters) {
  std::u32string codes;
  for (size_t at = 0; characters && at < characters->size();) codes += utf8::next(*characters, at);
  std::sort(codes.begin(), codes.end());
  const auto strips = [&](char32_t code) {
    return characters ? std::binary_search(codes.begin(), codes.end(), code) : is_blank(code);
  };
  const size_t begin = side == Side::Right ? 0 : utf8::skip_forward(text.view(), 0, strips);
  const size_t end = side == Side::Left ? text.size() : utf8::skip_backward(text.view(), text.size(), strips);
  return text.slice(begin, std::max(begin, end));
}

List split(const TracedText& text, std::optional<std::string_view> separator, int64_t most, Side from) {
  if (from == Side::Left) return separator ? split_at(text, *separator, most) : split_at_blanks(text, most);
  const TracedText image = mirrored(TracedText(separator.value_or("")));
  List parts = split(mirrored(text), separator ? std::optional(image.view()) : std::nullopt, most, Side::Left);
  std::reverse(parts.begin(), parts.end());
  for (Value& part : parts) part = mirrored(part.text());
  return parts;
}

List split_lines(const TracedText& text, bool keep_ends) {
  const std::string_view view = text.view();
  List lines;
  for (size_t begin = 0, next = 0; begin < view.size(); begin = next) {
    const size_t end = next = utf8::skip_forward(view, begin, [](char32_t code) { return !ends_line(code); });
    if (view.substr(next).starts_with("\r\n")) ++next;
    if (next < view.size()) utf8::next(view, next);
    add_slice(lines, text, begin, keep_ends ? next : end);
  }
  return lines;
}

List characters_of(const TracedText& text) {
  List characters;
  for (size_t begin = 0, end = 0; end < text.size(); begin = end) {
    utf8::next(text.view(), end);
    add_slice(characters, text, begin, end);
  }
  return characters;
}

TracedText replace(const TracedText& text, std::string_view old, const TracedText& replacement, int64_t most) {
  TracedText out;
  size_t copied = 0;
  for (size_t at = 0; most != 0 && (at = utf8::find(text.view(), old, at)) != std::string_view::npos;) {
    out.append(text, copied, at);
    out.append(replacement);
    copied = at += old.size();
    if (at == text.size()) break;
    if (old.empty()) utf8::next(text.view(), at);
    if (most > 0) --most;
  }
  out.append(text, copied, text.size());
  return out;
}

TracedText change_case(const TracedText& text, Case wanted) {
  TracedText out;
  char32_t before = 0;
  for (size_t begin = 0, end = 0; end < text.size(); begin = end) {
    const char32_t code = utf8::next(text.view(), end);
    const bool upper = wanted == Case::Upper || (wanted != Case::Lower && (begin == 0 || starts_word(wanted, before)));
    std::string changed;
    utf8::append(changed, (upper ? utf8proc_toupper : utf8proc_tolower)(static_cast<int32_t>(code)));
    out.append(changed, text.origin(begin));
    before = code;
  }
  return out;
}

}  // namespace hexlm::jinja
