#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hexlm::jinja {

struct Lexeme {
  enum class Kind { Text, OpenOutput, OpenBlock, Close, Name, Symbol, String, Number, End };

  Kind kind;
  std::string text;  // of a string, without its quotes and escapes
  int line;
};

/// Cuts a template into lexemes, the last of which is End. Drops comments, and the white space that `-`,
/// trim_blocks and lstrip_blocks remove. Errors begin with the line.
std::vector<Lexeme> lex(std::string_view source);

/// The parser's view of the lexemes.
class LexemeCursor {
 public:
  explicit LexemeCursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();

  /// Whether that keyword or symbol comes next.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool sees(Lexeme::Kind kind) const { return peek().kind == kind; }

  /// Takes it if so.
  bool accept(std::string_view word);

  void expect(std::string_view word);
  const std::string& expect(Lexeme::Kind kind, std::string_view description);
  const std::string& expect_name() { return expect(Lexeme::Kind::Name, "a name"); }

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
};

}  // namespace hexlm::jinja
