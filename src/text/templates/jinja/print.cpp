#include "text/templates/jinja/operations.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

/// fmt switches to an exponent where Python does, but leaves ".0" out.
std::string format_float(double number) {
  const std::string text = std::isnan(number) ? "nan" : fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

/// Writes `text` between quotes. `escape` returns what stands for a character, or nothing to leave it as it is.
template <class Escape>
void write_quoted(TracedText& out, const TracedText& text, std::string_view quote, const Escape& escape) {
  out.append(quote);
  size_t copied = 0;
  for (size_t begin = 0, end = 0; end < text.size(); begin = end) {
    const char32_t code = utf8::next(text.view(), end);
    const bool reserved = code == '\\' || code == static_cast<char32_t>(quote[0]);
    const std::string escaped = reserved ? std::string{'\\', static_cast<char>(code)} : escape(code);
    if (escaped.empty()) continue;
    out.append(text, std::exchange(copied, end), begin);
    out.append(escaped, text.origin(begin));
  }
  out.append(text, copied, text.size());
  out.append(quote);
}

std::string python_escape(uint32_t code) {
  if (code == '\n' || code == '\r' || code == '\t') return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
  const auto category = utf8proc_category(static_cast<int32_t>(code));
  if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) return "";
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(uint32_t code, bool ensure_ascii) {
  if (code >= ' ' && (code < 0x7F || !ensure_ascii)) return "";
  if (code >= '\b' && code <= '\r' && code != '\v') return {'\\', "btn_fr"[code - '\b']};
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

void write_repr(TracedText& out, const Value& value, Budget& budget) {
  budget.spend(1);
  const auto write_each = [&](const auto& items, const auto& write_item) {
    for (std::string_view separator; const auto& item : items) {
      out.append(std::exchange(separator, ", "));
      write_item(item);
    }
  };
  switch (value.type()) {
    case Type::Undefined: return out.append("Undefined");
    case Type::None: return out.append("None");
    case Type::Bool: return out.append(value.truthy() ? "True" : "False");
    case Type::Int: return out.append(std::to_string(value.integer()));
    case Type::Float: return out.append(format_float(value.number()));
    case Type::String: {
      budget.spend_scanning(value.view().size());
      const auto has = [&](char quote) { return value.view().find(quote) != std::string_view::npos; };
      return write_quoted(out, value.text(), has('\'') && !has('"') ? "\"" : "'", python_escape);
    }
    case Type::List:
    case Type::Tuple:
      out.append(value.is(Type::List) ? "[" : "(");
      write_each(value.list(), [&](const Value& item) { write_repr(out, item, budget); });
      return out.append(value.is(Type::List) ? "]" : value.list().size() == 1 ? ",)" : ")");
    case Type::Dict:
      out.append("{");
      write_each(value.dict(), [&](const auto& entry) {
        write_repr(out, entry.first, budget);
        out.append(": ");
        write_repr(out, entry.second, budget);
      });
      return out.append("}");
    default: throw value.mismatch("something to print");
  }
}

class JsonWriter {
 public:
  JsonWriter(TracedText& out, const JsonStyle& style, Budget& budget) : out_(out), style_(style), budget_(budget) {}

  void write(const Value& value) {
    budget_.spend(1);
    switch (value.type()) {
      case Type::None: return out_.append("null");
      case Type::Bool: return out_.append(value.truthy() ? "true" : "false");
      case Type::Int: return print(out_, value, budget_);
      case Type::Float: return write_float(value.number());
      case Type::String:
        budget_.spend_scanning(value.view().size());
        return write_quoted(out_, value.text(), "\"", [&](char32_t c) { return json_escape(c, style_.ensure_ascii); });
      case Type::List:
      case Type::Tuple: return write_each("[", value.list(), "]");
      case Type::Dict: return write_each("{", style_.sort_keys ? sorted(value.dict()) : value.dict(), "}");
      default: throw value.mismatch("something that JSON can hold");
    }
  }

 private:
  void write(const Dict::value_type& entry) {
    const std::string_view quote = entry.first.is(Type::String) ? "" : "\"";
    out_.append(quote);
    write(entry.first);
    out_.append(quote);
    out_.append(style_.key_separator);
    write(entry.second);
  }

  void write_float(double number) {
    if (std::isfinite(number)) return out_.append(format_float(number));
    out_.append(std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
  }

  template <class Items>
  void write_each(std::string_view open, const Items& items, std::string_view close) {
    out_.append(open);
    ++level_;
    for (std::string_view separator; const auto& item : items) {
      out_.append(std::exchange(separator, style_.item_separator));
      break_line();
      write(item);
    }
    --level_;
    if (!items.empty()) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < level_; ++i) out_.append(*style_.indent);
  }

  Dict sorted(Dict entries) {
    std::stable_sort(entries.begin(), entries.end(),
                     [&](const auto& a, const auto& b) { return less(a.first, b.first, budget_); });
    return entries;
  }

  TracedText& out_;
  const JsonStyle& style_;
  Budget& budget_;
  int level_ = 0;
};

}  // namespace

void print(TracedText& out, const Value& value, Budget& budget) {
  if (value.is(Type::String)) {
    budget.spend_copying(value.view().size());
    out.append(value.text());
  } else if (!value.is(Type::Undefined)) {
    write_repr(out, value, budget);
  }
}

TracedText to_text(const Value& value, Budget& budget) {
  TracedText out;
  print(out, value, budget);
  return out;
}

TracedText to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  TracedText out;
  JsonWriter(out, style, budget).write(value);
  return out;
}

}  // namespace hexlm::jinja
