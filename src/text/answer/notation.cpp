#include "text/answer/notation.hpp"

#include <array>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.hpp"

namespace hexlm {
namespace {

struct Word {
  std::string_view json;
  std::string_view python;
};
constexpr std::array kWords = {Word{"true", "True"}, Word{"false", "False"}, Word{"null", "None"}};

std::string_view translated(std::string_view word, std::string_view Word::*from, std::string_view Word::*to) {
  const auto known = std::ranges::find(kWords, word, from);
  return known == kWords.end() ? word : (*known).*to;
}

std::string as_json(std::string_view text) {
  return OrderedJson(text).dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

/// The inside of a string, escaped for the quote `to` in the place of `from`.
std::string requoted(std::string_view inside, char from, char to) {
  std::string result;
  for (size_t at = 0; at < inside.size(); ++at) {
    const bool is_escape = inside[at] == '\\' && at + 1 < inside.size();
    const char letter = inside[at += is_escape ? 1 : 0];
    if (letter == to || (is_escape && letter != from)) result += '\\';
    result += letter;
  }
  return result;
}

/// Takes a text that the notation's grammar has allowed. So wherever nothing fits, more of it has yet to come.
class NotationReader {
 public:
  NotationReader(const Notation& notation, std::string_view text) : notation_(notation), text_(text) {}

  Notation::Reading run(const std::function<bool(std::string_view)>& can_go_on) && {
    bool is_sound = value();
    while (is_sound && !open_.empty()) is_sound = next_entry();
    Notation::Reading reading = {.length = is_sound ? at_ : std::string::npos};
    if (is_sound && can_go_on && choose(pieces_, reading.json, can_go_on)) return reading;
    reading.json.clear();
    for (const auto& [readings, rest] : pieces_) {
      const bool fits = readings.size() == 1 || !can_go_on || can_go_on(reading.json + readings.front());
      reading.json += (fits ? readings.front() : readings.back()) + rest;
    }
    return reading;
  }

 private:
  /// A value that can be read in several ways, and the JSON up to the next such value.
  struct Piece {
    std::vector<std::string> readings = {""};  // as a string last
    std::string rest;
  };

  struct Container {
    bool is_object;
    int depth;
    bool is_empty = true;
  };

  static bool choose(std::span<const Piece> pieces, std::string& json, const auto& can_go_on) {
    if (pieces.empty()) return true;
    const size_t size = json.size();
    for (const std::string& reading : pieces.front().readings) {
      json.replace(size, std::string::npos, reading + pieces.front().rest);
      if (can_go_on(json) && choose(pieces.subspan(1), json, can_go_on)) return true;
    }
    return false;
  }

  int depth() const { return open_.empty() ? 0 : notation_.below(open_.back().depth); }
  void emit(std::string_view json) { pieces_.back().rest += json; }

  bool take(std::string_view wanted) {
    if (!text_.substr(at_).starts_with(wanted)) return false;
    at_ += wanted.size();
    return true;
  }

  /// Takes all that is left if `end` does not come.
  std::string_view take_up_to(size_t end) {
    const size_t start = std::exchange(at_, std::min(end, text_.size()));
    return text_.substr(start, at_ - start);
  }

  void skip_space(const Punctuation& marks) {
    if (marks.is_spaced) take_up_to(text_.find_first_not_of(" \t\r\n", at_));
  }

  /// Or the end of the innermost container.
  bool next_entry() {
    const auto [is_object, own_depth, is_empty] = open_.back();
    const Punctuation& marks = notation_[own_depth];
    if (is_object && !is_empty && !take(marks.after_value)) return false;
    skip_space(marks);
    if (take(is_object ? marks.close : "]")) {
      emit(is_object ? "}" : "]");
      open_.pop_back();
      return true;
    }
    if (!is_empty && !take(marks.separator)) return false;
    emit(is_empty ? "" : ",");
    open_.back().is_empty = false;
    skip_space(marks);
    return (!is_object || key(marks)) && value();
  }

  bool key(const Punctuation& marks) {
    if (!take(marks.before_key)) return false;
    if (!marks.quotes_keys) {
      const std::string_view name = take_up_to(text_.find(marks.after_key, at_));
      if (at_ < text_.size()) emit(as_json(name));
    } else if (const Quote* quote = take_quote(); quote == nullptr || !quoted(*quote)) {
      return false;
    }
    if (!take(marks.after_key)) return false;
    emit(":");
    skip_space(marks);
    return true;
  }

  const Quote* take_quote() {
    for (const Quote& quote : notation_[depth()].quotes) {
      if (take(quote.mark)) return &quote;
    }
    return nullptr;
  }

  bool value() {
    if (const bool is_object = !is_unquoted() && take(notation_[depth()].open);
        is_object || (!is_unquoted() && take("["))) {
      emit(is_object ? "{" : "[");
      open_.push_back({is_object, depth()});
      return true;
    }
    if (const Quote* quote = take_quote()) return quote->mark.empty() ? unquoted(*quote) : quoted(*quote);
    const std::string_view word = take_up_to(text_.find_first_not_of("+-.0123456789EFNTaeflnorstu", at_));
    emit(translated(word, &Word::python, &Word::json));
    return !word.empty() && at_ < text_.size();
  }

  bool is_unquoted() const { return notation_[depth()].quotes.front().mark.empty(); }

  bool quoted(const Quote& quote) {
    size_t end = at_;
    while (end < text_.size() && !text_.substr(end).starts_with(quote.mark))
      end += quote.has_escapes && text_[end] == '\\' ? 2 : 1;
    const std::string_view inside = take_up_to(end);
    std::string json = quote.has_escapes ? '"' + requoted(inside, quote.mark.front(), '"') + '"' : as_json(inside);
    const bool is_whole = take(quote.mark);
    if (!is_whole) json.pop_back();
    emit(json);
    return is_whole;
  }

  bool unquoted(const Quote& quote) {
    const std::string_view inside = take_up_to(text_.find(notation_.end_of(quote, depth()), at_));
    std::string as_string = as_json(inside);
    if (at_ == text_.size()) as_string.pop_back();
    const std::string other(translated(inside, &Word::python, &Word::json));
    const bool is_other = OrderedJson::accept(other) && other[other.find_first_not_of(" \t\r\n")] != '"';
    pieces_.push_back({is_other ? std::vector{other, as_string} : std::vector{as_string}});
    return at_ < text_.size();
  }

  const Notation& notation_;
  std::string_view text_;
  size_t at_ = 0;
  std::vector<Container> open_;
  std::vector<Piece> pieces_{1};
};

}  // namespace

const std::string& Notation::end_of(const Quote& quote, int depth) const {
  return quote.mark.empty() ? depths_.at(depth - 1).after_value : quote.mark;
}

std::string Notation::write_string(const std::string& text, int depth, int way) const {
  const Quote& quote = depths_[depth].quotes[way % depths_[depth].quotes.size()];
  const std::string json = as_json(text);
  if (quote.has_escapes)
    return quote.mark + requoted(json.substr(1, json.size() - 2), '"', quote.mark.front()) + quote.mark;
  if (text.find(end_of(quote, depth)) != std::string::npos)
    throw Error("this model's calls cannot hold the text {}", json);
  return quote.mark + text + quote.mark;
}

std::string Notation::write_key(const std::string& key, int depth, int way) const {
  const Punctuation& marks = depths_[depth];
  if (marks.quotes_keys) return write_string(key, below(depth), way);
  if (key.empty() || key.find(marks.after_key.front()) != std::string::npos || key.starts_with(marks.close) ||
      std::isspace(static_cast<unsigned char>(key.front())) != 0)
    throw Error("this model's calls cannot have the key {}", as_json(key));
  return key;
}

std::string Notation::write(const OrderedJson& value, int depth, int way) const {
  const Punctuation& marks = depths_[depth];
  if (value.is_string()) return write_string(value, depth, way);
  if (value.is_primitive()) {
    const std::string json = value.dump();
    return marks.has_python_words && way == 0 ? std::string(translated(json, &Word::json, &Word::python)) : json;
  }
  std::string text = value.is_object() ? marks.open : "[";
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    if (entry != value.begin()) text += marks.separator;
    if (value.is_object()) text += marks.before_key + write_key(entry.key(), depth, way) + marks.after_key;
    text += write(*entry, below(depth), way);
    if (value.is_object()) text += marks.after_value;
  }
  return text + (value.is_object() ? marks.close : "]");
}

Notation::Reading Notation::read(std::string_view text, const std::function<bool(std::string_view)>& can_go_on) const {
  return NotationReader(*this, text).run(can_go_on);
}

}  // namespace hexlm
