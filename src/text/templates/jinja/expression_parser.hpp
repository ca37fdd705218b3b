#pragma once

#include "text/templates/jinja/lexer.hpp"
#include "text/templates/jinja/syntax.hpp"

namespace hexlm::jinja {

/// Recursive descent, with Jinja's precedence. The private methods go from the loosest binding to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(LexemeCursor& cursor) : cursor_(cursor) {}

  /// One expression, or several between commas as a tuple. Unless `conditional`, an `if` ends it.
  Expression tuple(bool conditional = true);

  Expression expression(bool conditional = true);

  /// What `set` and `for` assign to.
  Expression target();

  /// A filter whose `|` was taken, applied to `input`.
  Expression filter(Expression input);

 private:
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression filtered();
  Expression signed_term();
  Expression postfix();
  Expression primary();

  Expression test(Expression input);
  Expression subscript(Expression sequence);
  Expression with_arguments(Expression call);
  Expression enclosed(Expression::Kind kind, std::string_view close);

  template <class Parse>
  Expression one_or_tuple(const Parse& parse);

  LexemeCursor& cursor_;
  int nesting_ = 0;
};

Expression literal(Value value);

}  // namespace hexlm::jinja
