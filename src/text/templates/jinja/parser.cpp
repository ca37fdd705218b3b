#include "text/templates/jinja/template.hpp"

#include <algorithm>

#include "text/templates/jinja/expression_parser.hpp"
#include "text/utf8.hpp"

namespace hexlm::jinja {
namespace {

/// Each method for a tag starts after its keyword, and stops before the `%}` of its last tag.
class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : cursor_(lex(source)) {}

  Block run() {
    try {
      Block block;
      while (!cursor_.sees(Lexeme::Kind::End)) block.push_back(statement());
      return block;
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", cursor_.peek().line));
    }
  }

 private:
  using Kind = Statement::Kind;

  void close_tag() { cursor_.expect(Lexeme::Kind::Close, "the end of the tag"); }

  Statement statement() {
    Statement result{.line = cursor_.peek().line};
    const Lexeme& first = cursor_.take();
    if (first.kind == Lexeme::Kind::Text) {
      result.value = literal(Value::string(first.text));
      return result;
    }
    if (first.kind == Lexeme::Kind::OpenOutput) {
      result.value = expressions_.tuple();
    } else {
      tag(cursor_.expect_name(), result);
    }
    close_tag();
    return result;
  }

  /// Closes the current tag, and reads up to the keyword of a tag that is `end` or one of `others`.
  Block body(std::string_view end, std::initializer_list<std::string_view> others = {}) {
    const Descent descent(nesting_, kMaxNesting);
    const auto follows = [&](std::string_view word) { return cursor_.sees(word, 1); };
    close_tag();
    Block block;
    while (!cursor_.sees(Lexeme::Kind::OpenBlock) ||
           !(follows(end) || std::any_of(others.begin(), others.end(), follows))) {
      if (cursor_.sees(Lexeme::Kind::End)) cursor_.fail(end);
      block.push_back(statement());
    }
    cursor_.take();
    return block;
  }

  /// A body that yields a text, so that no break can leave it.
  Block captured_body(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Block block = body(end);
    loops_ = loops;
    cursor_.expect(end);
    return block;
  }

  void tag(const std::string& keyword, Statement& result) {
    if (keyword == "if") return if_tag(result);
    if (keyword == "for") return for_tag(result);
    if (keyword == "set") return set_tag(result);
    if (keyword == "macro") return macro_tag(result);
    if (keyword == "filter" || keyword == "generation") {
      const Expression capture{.kind = Expression::Kind::Capture};
      result.value = keyword == "filter" ? filters(expressions_.filter(capture)) : capture;
      result.body = captured_body("end" + keyword);
    } else if (keyword == "break" || keyword == "continue") {
      if (loops_ == 0) throw Error("{} is outside a loop", keyword);
      result.kind = keyword == "break" ? Kind::Break : Kind::Continue;
    } else if (keyword.starts_with("end") || keyword == "else" || keyword == "elif") {
      throw Error("{} does not belong to the block that is open", keyword);
    } else {
      throw Error("the tag '{}' is not supported", keyword);
    }
  }

  void if_tag(Statement& result) {
    result.kind = Kind::If;
    const auto add_branch = [&](Expression condition, std::initializer_list<std::string_view> others) {
      Statement branch{.kind = Kind::Branch, .line = cursor_.peek().line, .value = std::move(condition)};
      branch.body = body("endif", others);
      result.body.push_back(std::move(branch));
    };
    do {
      add_branch(expressions_.tuple(), {"elif", "else"});
    } while (cursor_.accept("elif"));
    if (cursor_.accept("else")) add_branch(literal(true), {});
    cursor_.expect("endif");
  }

  void for_tag(Statement& result) {
    result.kind = Kind::For;
    result.target = expressions_.target();
    cursor_.expect("in");
    result.value = expressions_.tuple(/*conditional=*/false);
    if (cursor_.accept("if")) result.condition = expressions_.expression();
    ++loops_;
    result.body = body("endfor", {"else"});
    --loops_;
    if (cursor_.accept("else")) result.otherwise = body("endfor");
    cursor_.expect("endfor");
  }

  void set_tag(Statement& result) {
    result.kind = Kind::Set;
    result.target = expressions_.target();
    if (cursor_.accept("=")) {
      result.value = expressions_.tuple();
    } else {
      result.value = filters({.kind = Expression::Kind::Capture});
      result.body = captured_body("endset");
    }
  }

  void macro_tag(Statement& result) {
    result.kind = Kind::Macro;
    result.target = {.kind = Expression::Kind::Variable, .name = cursor_.expect_name()};
    cursor_.expect("(");
    while (!cursor_.accept(")")) {
      const std::string& name = cursor_.expect_name();
      result.parameters.push_back(
          {name, cursor_.accept("=") ? expressions_.expression() : literal(Value::undefined(name))});
      if (!cursor_.sees(")")) cursor_.expect(",");
    }
    result.body = captured_body("endmacro");
  }

  Expression filters(Expression input) {
    while (cursor_.accept("|")) input = expressions_.filter(std::move(input));
    return input;
  }

  LexemeCursor cursor_;
  ExpressionParser expressions_{cursor_};
  int nesting_ = 0;
  int loops_ = 0;
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) {
    throw Error("the template has {} bytes; the limit is {}", source.size(), kMaxTemplateBytes);
  }
  utf8::check(source, "the template");
  return StatementParser(source).run();
}

}  // namespace hexlm::jinja
