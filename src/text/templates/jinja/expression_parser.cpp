#include "text/templates/jinja/expression_parser.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "text/templates/jinja/limits.hpp"

namespace hexlm::jinja {
namespace {

using Node = Expression::Kind;

/// From the loosest binding to the tightest.
constexpr std::array<std::array<std::string_view, 4>, 4> kArithmetic = {
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

constexpr std::array<std::string_view, 7> kComparisons = {"==", "!=", "<", "<=", ">", ">=", "in"};

// A chain such as a + b + c deepens the tree without any recursion of the parser.
void attach(Expression& parent, Expression operand) {
  parent.depth = std::max(parent.depth, operand.depth + 1);
  if (parent.depth > kMaxDepth) throw Error("an expression nests deeper than the limit of {} levels", kMaxDepth);
  parent.operands.push_back(std::move(operand));
}

template <class... Operands>
Expression node(Node kind, std::string_view name, Operands... operands) {
  Expression parent{.kind = kind, .name = std::string(name)};
  (attach(parent, std::move(operands)), ...);
  return parent;
}

Value number_value(const std::string& text) {
  if (text.find_first_of(".eE") != std::string::npos) return std::strtod(text.c_str(), nullptr);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    throw Error("{} does not fit in 64 bits", text);
  }
  return number;
}

Expression attribute_node(Expression object, std::string_view name) {
  Expression attribute = node(Node::Attribute, "", std::move(object));
  attribute.value = Value::string(name);
  return attribute;
}

template <class Words>
bool sees_any(const LexemeCursor& cursor, const Words& words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return cursor.sees(word); });
}

}  // namespace

Expression literal(Value value) { return {.value = std::move(value)}; }

template <class Parse>
Expression ExpressionParser::one_or_tuple(const Parse& parse) {
  Expression first = parse();
  if (!cursor_.sees(",")) return first;
  Expression items = node(Node::NewTuple, "", std::move(first));
  while (cursor_.accept(",") && !cursor_.sees(")") && !cursor_.sees(Lexeme::Kind::Close)) attach(items, parse());
  return items;
}

Expression ExpressionParser::tuple(bool conditional) {
  return one_or_tuple([&] { return expression(conditional); });
}

Expression ExpressionParser::target() {
  const Descent descent(nesting_, kMaxNesting);
  return one_or_tuple([&] {
    if (cursor_.accept("(")) {
      Expression inner = target();
      cursor_.expect(")");
      return inner;
    }
    Expression variable = node(Node::Variable, cursor_.expect_name());
    return cursor_.accept(".") ? attribute_node(std::move(variable), cursor_.expect_name()) : variable;
  });
}

Expression ExpressionParser::expression(bool conditional) {
  const Descent descent(nesting_, kMaxNesting);
  Expression result = disjunction();
  while (conditional && cursor_.accept("if")) {
    result = node(Node::Conditional, "", std::move(result), disjunction());
    attach(result, cursor_.accept("else") ? expression() : literal({}));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (cursor_.accept("or")) result = node(Node::Or, "", std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (cursor_.accept("and")) result = node(Node::And, "", std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!cursor_.accept("not")) return comparison();
  const Descent descent(nesting_, kMaxNesting);
  return node(Node::Not, "", negation());
}

Expression ExpressionParser::comparison() {
  const auto sees_operator = [&] {
    return sees_any(cursor_, kComparisons) || (cursor_.sees("not") && cursor_.sees("in", 1));
  };
  Expression first = arithmetic(0);
  if (!sees_operator()) return first;
  Expression chain = node(Node::Comparison, "", std::move(first));
  while (sees_operator()) {
    const std::string negated = cursor_.accept("not") ? "not " : "";
    chain.labels.push_back(negated + cursor_.take().text);
    attach(chain, arithmetic(0));
  }
  return chain;
}

Expression ExpressionParser::arithmetic(size_t level) {
  if (level == kArithmetic.size()) return filtered();
  Expression result = arithmetic(level + 1);
  while (sees_any(cursor_, kArithmetic[level])) {
    const std::string& op = cursor_.take().text;
    result = node(Node::Arithmetic, op, std::move(result), arithmetic(level + 1));
  }
  return result;
}

Expression ExpressionParser::filtered() {
  Expression result = signed_term();
  while (cursor_.sees("|") || cursor_.sees("is")) {
    result = cursor_.take().text == "|" ? filter(std::move(result)) : test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::signed_term() {
  if (!cursor_.sees("-") && !cursor_.sees("+")) return postfix();
  const Descent descent(nesting_, kMaxNesting);
  const std::string& sign = cursor_.take().text;
  return node(Node::Arithmetic, sign, literal(0), signed_term());
}

Expression ExpressionParser::postfix() {
  for (Expression result = primary();;) {
    if (cursor_.accept("(")) {
      result = with_arguments(node(Node::Call, "", std::move(result)));
    } else if (cursor_.accept("[")) {
      result = subscript(std::move(result));
    } else if (!cursor_.accept(".")) {
      return result;
    } else if (cursor_.sees(Lexeme::Kind::Number)) {
      result = node(Node::Item, "", std::move(result), primary());
    } else {
      result = attribute_node(std::move(result), cursor_.expect_name());
    }
  }
}

Expression ExpressionParser::primary() {
  if (cursor_.sees(Lexeme::Kind::Number)) return literal(number_value(cursor_.take().text));
  if (cursor_.sees(Lexeme::Kind::String)) {
    std::string text;
    while (cursor_.sees(Lexeme::Kind::String)) text += cursor_.take().text;
    return literal(Value::string(text));
  }
  if (cursor_.accept("[")) return enclosed(Node::NewList, "]");
  if (cursor_.accept("{")) return enclosed(Node::NewDict, "}");
  if (cursor_.accept("(")) {
    Expression inner = cursor_.sees(")") ? node(Node::NewTuple, "") : tuple();
    cursor_.expect(")");
    return inner;
  }
  const std::string& name = cursor_.expect(Lexeme::Kind::Name, "an expression");
  if (name == "true" || name == "True") return literal(true);
  if (name == "false" || name == "False") return literal(false);
  if (name == "none" || name == "None") return literal(Value::none());
  return node(Node::Variable, name);
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = node(Node::Filter, cursor_.expect_name(), std::move(input));
  if (cursor_.accept("(")) result = with_arguments(std::move(result));
  return result;
}

Expression ExpressionParser::test(Expression input) {
  constexpr std::array kEndings = {"else", "or", "and", "if"};
  const bool negated = cursor_.accept("not");
  Expression result = node(Node::Test, cursor_.expect_name(), std::move(input));
  const bool sees_term = cursor_.sees(Lexeme::Kind::Name) || cursor_.sees(Lexeme::Kind::String) ||
                         cursor_.sees(Lexeme::Kind::Number) || cursor_.sees("[") || cursor_.sees("{");
  if (cursor_.accept("(")) {
    result = with_arguments(std::move(result));
  } else if (sees_term && !sees_any(cursor_, kEndings)) {
    attach(result, postfix());
  }
  if (negated) result = node(Node::Not, "", std::move(result));
  return result;
}

Expression ExpressionParser::subscript(Expression sequence) {
  const auto bound = [&] { return cursor_.sees(":") || cursor_.sees("]") ? literal(Value::none()) : expression(); };
  Expression result = node(Node::Item, "", std::move(sequence), cursor_.sees(":") ? bound() : expression());
  if (cursor_.accept(":")) {
    result.kind = Node::Slice;
    attach(result, bound());
    attach(result, cursor_.accept(":") ? bound() : literal(Value::none()));
  }
  cursor_.expect("]");
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  while (!cursor_.accept(")")) {
    if (cursor_.sees("=", 1) || !call.labels.empty()) {
      call.labels.push_back(cursor_.expect_name());
      cursor_.expect("=");
    }
    attach(call, expression());
    if (!cursor_.sees(")")) cursor_.expect(",");
  }
  return call;
}

Expression ExpressionParser::enclosed(Expression::Kind kind, std::string_view close) {
  Expression result = node(kind, "");
  while (!cursor_.accept(close)) {
    attach(result, expression());
    if (kind == Node::NewDict) {
      cursor_.expect(":");
      attach(result, expression());
    }
    if (!cursor_.sees(close)) cursor_.expect(",");
  }
  return result;
}

}  // namespace hexlm::jinja
