#include "text/templates/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/operations.hpp"
#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }

/// With every line ending as LF, and without the last one.
std::string unify_lines(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) != "\r\n") text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    try {
      for (size_t tag = 0; (tag = find_tag()) != std::string_view::npos;) {
        read_text_before(tag);
        read_tag();
      }
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", line()));
    }
    add(Kind::Text, rest());
    at_ = source_.size();
    add(Kind::End, "");
    return std::move(lexemes_);
  }

 private:
  using Kind = Lexeme::Kind;

  std::string_view rest() const { return source_.substr(at_); }
  char peek(size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }
  void skip_blanks() { at_ = utf8::skip_forward(source_, at_, is_blank); }

  bool accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  int line() {
    for (; counted_ < at_; ++counted_) line_ += source_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  void add(Kind kind, std::string_view text) {
    if (kind != Kind::Text || !text.empty()) lexemes_.push_back({kind, std::string(text), line()});
  }

  size_t find_tag() const {
    size_t at = source_.find('{', at_);
    while (at != std::string_view::npos && source_.substr(at + 1, 1).find_first_of("{%#") != 0) {
      at = source_.find('{', at + 1);
    }
    return at;
  }

  void read_text_before(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    const std::string_view sign = source_.substr(tag + 2, 1);
    const size_t blanks = utf8::skip_backward(text, text.size(), is_blank);
    if (sign == "-") {
      text = text.substr(0, blanks);
    } else if (sign != "+" && source_[tag + 1] != '{') {  // lstrip_blocks
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && blanks <= last_line) text = text.substr(0, last_line);
    }
    add(Kind::Text, text);
    at_ = tag;
  }

  /// Takes the end of a tag, with the white space that it removes.
  bool accept_close(std::string_view close) {
    const char sign = peek() == '-' || (peek() == '+' && close != "}}") ? peek() : '\0';
    if (!source_.substr(at_ + (sign ? 1 : 0)).starts_with(close)) return false;
    at_ += close.size() + (sign ? 1 : 0);
    if (sign == '-') skip_blanks();
    if (!sign && close != "}}") accept("\n");  // trim_blocks
    return true;
  }

  /// Takes a block tag that holds only `keyword`.
  bool accept_bare_tag(std::string_view keyword) {
    const size_t start = at_;
    if (accept("{%-") || accept("{%+") || accept("{%")) {
      skip_blanks();
      if (accept(keyword)) {
        skip_blanks();
        if (accept_close("%}")) return true;
      }
    }
    at_ = start;
    return false;
  }

  void read_tag() {
    if (accept_bare_tag("raw")) return read_raw();
    const char kind = peek(1);
    at_ += peek(2) == '-' || peek(2) == '+' ? 3 : 2;
    if (kind == '#') return skip_comment();
    add(kind == '{' ? Kind::OpenOutput : Kind::OpenBlock, kind == '{' ? "{{" : "{%");
    const std::string_view close = kind == '{' ? "}}" : "%}";
    for (braces_ = 0, skip_blanks(); braces_ > 0 || !accept_close(close); skip_blanks()) {
      if (rest().empty()) throw Error("a tag is not closed with {}", close);
      read_lexeme();
    }
    add(Kind::Close, close);
  }

  void skip_comment() {
    if (rest().find("#}") == std::string_view::npos) throw Error("a comment is not closed");
    while (!accept_close("#}")) ++at_;
  }

  void read_raw() {
    const std::string_view before = source_.substr(0, at_);
    if (before.ends_with("%}\n") && !before.ends_with("-%}\n")) --at_;  // trim_blocks does not apply here
    const size_t start = at_;
    for (size_t tag = start; (tag = source_.find("{%", tag)) != std::string_view::npos; ++tag) {
      at_ = tag;
      if (!accept_bare_tag("endraw")) continue;
      const size_t end = std::exchange(at_, start);
      read_text_before(tag);
      at_ = end;
      return;
    }
    throw Error("raw is not closed with endraw");
  }

  void read_lexeme() {
    if (peek() == '\'' || peek() == '"') return read_string();
    if (is_digit(peek())) return read_number();
    const size_t start = at_;
    if ((at_ = utf8::skip_forward(source_, at_, utf8::is_word)) > start) {
      if (at_ - start > kMaxNameBytes) throw Error("a name is longer than the limit of {} bytes", kMaxNameBytes);
      return add(Kind::Name, source_.substr(start, at_ - start));
    }
    for (const std::string_view symbol : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(symbol)) return add(Kind::Symbol, symbol);
    }
    const char32_t code = utf8::next(source_, at_);
    braces_ += code == '{' ? 1 : code == '}' ? -1 : 0;
    add(Kind::Symbol, source_.substr(start, at_ - start));
  }

  void read_number() {
    const bool is_index = source_[at_ - 1] == '.';  // as in pairs.0.1
    std::string text;
    const auto take = [&](size_t lead) {
      text += source_.substr(at_, lead);
      for (at_ += lead; is_digit(peek()) || (peek() == '_' && is_digit(peek(1))); ++at_) {
        if (peek() != '_') text += peek();
      }
    };
    take(0);
    if (!is_index && peek() == '.' && is_digit(peek(1))) take(1);
    const size_t exponent = peek(1) == '-' || peek(1) == '+' ? 2 : 1;
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(exponent))) take(exponent);
    add(Kind::Number, text);
  }

  void read_string() {
    const std::string_view quote = source_.substr(at_++, 1);
    std::string text;
    while (!accept(quote)) {
      if (rest().empty()) throw Error("a string is not closed");
      if (accept("\\")) {
        read_escape(text);
      } else {
        text += source_[at_++];
      }
    }
    add(Kind::String, text);
  }

  void read_escape(std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (const size_t index = kLetters.find(peek()); index != std::string_view::npos) {
      text += kMeanings[index];
      ++at_;
    } else if (peek() == 'x' || peek() == 'u' || peek() == 'U') {
      const char letter = source_[at_++];
      utf8::append(text, read_code(letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16));
    } else if (peek() >= '0' && peek() <= '7') {
      const std::string_view most = rest().substr(0, 3);
      utf8::append(text, read_code(std::min(most.find_first_not_of("01234567"), most.size()), 8));
    } else if (!accept("\n")) {
      text += '\\';
    }
  }

  char32_t read_code(size_t count, int base) {
    const std::string_view digits = rest().substr(0, count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (static_cast<size_t>(end - digits.data()) != count || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      throw Error("an escape in a string names no character");
    }
    at_ += count;
    return code;
  }

  std::string_view source_;
  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  size_t counted_ = 0;  // the lines before this offset are in line_
  int line_ = 1;
  int braces_ = 0;  // while one is open, }} does not end the tag
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(unify_lines(source)).run(); }

const Lexeme& LexemeCursor::peek(size_t ahead) const { return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)]; }

const Lexeme& LexemeCursor::take() {
  const Lexeme& lexeme = peek();
  ++at_;
  return lexeme;
}

bool LexemeCursor::sees(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::Name || lexeme.kind == Lexeme::Kind::Symbol) && lexeme.text == word;
}

bool LexemeCursor::accept(std::string_view word) {
  if (!sees(word)) return false;
  ++at_;
  return true;
}

void LexemeCursor::expect(std::string_view word) {
  if (!accept(word)) fail(fmt::format("'{}'", word));
}

const std::string& LexemeCursor::expect(Lexeme::Kind kind, std::string_view description) {
  if (!sees(kind)) fail(description);
  return take().text;
}

void LexemeCursor::fail(std::string_view expected) const {
  if (sees(Lexeme::Kind::End)) throw Error("expected {}, but the template ends", expected);
  throw Error("expected {}, but found '{}'", expected, peek().text);
}

}  // namespace hexlm::jinja
