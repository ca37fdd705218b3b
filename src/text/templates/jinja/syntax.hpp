#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/templates/jinja/value.hpp"

namespace hexlm::jinja {

struct Expression {
  enum class Kind {
    Literal,      // value
    Variable,     // name
    NewList,      // [operands]
    NewTuple,     // (operands)
    NewDict,      // {operands[0]: operands[1], ...}
    Attribute,    // operands[0].value
    Item,         // operands[0][operands[1]]
    Slice,        // operands[0][operands[1]:operands[2]:operands[3]]
    Call,         // operands[0](the other operands), of which the last have the labels as their names
    Filter,       // operands[0] | name(the others, as in a call)
    Test,         // operands[0] is name(the others, as in a call)
    Not,          // not operands[0]
    And,          // operands[0] and operands[1]
    Or,           // operands[0] or operands[1]
    Arithmetic,   // operands[0] name operands[1]
    Comparison,   // operands[0] labels[0] operands[1] labels[1] ...
    Conditional,  // operands[0] if operands[1] else operands[2]
    Capture,      // the text that the body of the enclosing statement writes
  };

  Kind kind = Kind::Literal;
  std::string name;
  std::vector<Expression> operands;
  std::vector<std::string> labels;
  Value value;
  int depth = 0;  // of the tree below
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind {
    Output,    // {{ value }}, plain text, and {% filter %} and {% generation %} with their body
    If,        // its body holds Branches, of which the first whose value is true runs
    Branch,    // {% if value %}, {% elif value %} or {% else %}, and the body
    For,       // {% for target in value if condition %} body {% else %} otherwise
    Set,       // {% set target = value %}, or {% set target %} body
    Macro,     // {% macro target(parameters) %} body
    Break,     // {% break %}
    Continue,  // {% continue %}
  };

  struct Parameter {
    std::string name;
    Expression fallback;
  };

  Kind kind = Kind::Output;
  int line = 0;
  Expression target;  // a variable, a tuple of targets, or the attribute of a namespace
  Expression value;
  std::optional<Expression> condition;
  std::vector<Parameter> parameters;
  Block body;
  Block otherwise;
};

}  // namespace hexlm::jinja
