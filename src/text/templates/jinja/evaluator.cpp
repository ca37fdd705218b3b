#include "text/templates/jinja/template.hpp"

#include <algorithm>

#include "base/functional.hpp"
#include "text/templates/jinja/builtins.hpp"
#include "text/templates/jinja/operations.hpp"

namespace hexlm::jinja {
namespace {

class Evaluator {
 public:
  Evaluator(Variables variables, Budget budget, const std::tm& now) : runtime_{budget, now} {
    scopes_.push_back({std::move(variables), 0});
  }

  TracedText run(const Block& block) {
    try {
      TracedText out;
      execute(block, out);
      return out;
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", current_->line));
    }
  }

 private:
  /// How a block ended.
  enum class Flow { Onward, Break, Continue };

  /// Each turn of a loop and each call of a macro has its own variables; an `if` has not.
  struct Scope {
    Variables variables;
    size_t parent;
  };

  /// An error ends the rendering, so nothing needs to be unwound.
  template <class Action>
  auto in_scope(size_t parent, const Action& action) {
    scopes_.push_back({{}, parent});
    auto result = action();
    scopes_.pop_back();
    return result;
  }

  size_t innermost() const { return scopes_.size() - 1; }

  Value look_up(std::string_view name) const {
    for (size_t index = innermost();; index = scopes_[index].parent) {
      const Variables& variables = scopes_[index].variables;
      if (const auto found = variables.find(name); found != variables.end()) return found->second;
      if (index == 0) break;
    }
    const Builtin* function = find_function(name);
    return function ? Value(Callable{function}) : Value::undefined(name);
  }

  void assign(const Expression& target, Value value) {
    if (target.kind == Expression::Kind::Variable) {
      scopes_.back().variables[target.name] = std::move(value);
    } else if (target.kind == Expression::Kind::Attribute) {
      set_entry(evaluate(target.operands[0]).attributes(), target.value, std::move(value), budget_);
    } else {
      const List items = items_of(value, budget_);
      if (items.size() != target.operands.size()) {
        throw Error("{} values cannot be unpacked into {} names", items.size(), target.operands.size());
      }
      for (size_t index = 0; index < items.size(); ++index) assign(target.operands[index], items[index]);
    }
  }

  Flow execute(const Block& block, TracedText& out) {
    const Descent descent(runtime_.depth, kMaxDepth);
    const Statement* const outer = current_;
    Flow flow = Flow::Onward;
    for (auto statement = block.begin(); statement != block.end() && flow == Flow::Onward; ++statement) {
      flow = execute(*statement, out);
    }
    current_ = outer;
    return flow;
  }

  Flow execute(const Statement& statement, TracedText& out) {
    using Kind = Statement::Kind;
    current_ = &statement;
    budget_.spend(1);
    switch (statement.kind) {
      case Kind::Output: print(out, evaluate(statement.value), budget_); break;
      case Kind::Set: assign(statement.target, evaluate(statement.value)); break;
      case Kind::Macro: assign(statement.target, Callable{.macro = &statement, .scope = innermost()}); break;
      case Kind::Break: return Flow::Break;
      case Kind::Continue: return Flow::Continue;
      case Kind::For: return loop(statement, out);
      case Kind::Branch: return execute(statement.body, out);
      case Kind::If:
        for (const Statement& branch : statement.body) {
          current_ = &branch;
          if (evaluate(branch.value).truthy()) return execute(branch, out);
        }
    }
    return Flow::Onward;
  }

  Flow loop(const Statement& statement, TracedText& out) {
    List visited = items_of(evaluate(statement.value), budget_);
    if (statement.condition) {
      std::erase_if(visited, [&](const Value& item) {
        return in_scope(innermost(), [&] {
          assign(statement.target, item);
          return !evaluate(*statement.condition).truthy();
        });
      });
    }
    if (visited.empty()) return in_scope(innermost(), [&] { return execute(statement.otherwise, out); });

    const Value items = std::move(visited);
    Flow flow = Flow::Onward;
    for (size_t index = 0; index < items.list().size() && flow != Flow::Break; ++index) {
      flow = in_scope(innermost(), [&] {
        assign(statement.target, items.list()[index]);
        scopes_.back().variables["loop"] = Value::loop_over(items, index);
        return execute(statement.body, out);
      });
    }
    return Flow::Onward;
  }

  Value capture(const Block& block) {
    TracedText out;
    execute(block, out);
    return out;
  }

  Value evaluate(const Expression& expression) {
    using Kind = Expression::Kind;
    const Descent descent(runtime_.depth, kMaxDepth);
    budget_.spend(1);
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.kind) {
      case Kind::Literal: return expression.value;
      case Kind::Variable: return look_up(expression.name);
      case Kind::Capture: return in_scope(innermost(), [&] { return capture(current_->body); });
      case Kind::Comparison: return compare_chain(expression);
      case Kind::Conditional: return evaluate(operands[evaluate(operands[1]).truthy() ? 0 : 2]);
      case Kind::And:
      case Kind::Or: {
        Value left = evaluate(operands[0]);
        return left.truthy() == (expression.kind == Kind::Or) ? left : evaluate(operands[1]);
      }
      default:
        return combine(expression, map_to_vector(operands, [&](const Expression& each) { return evaluate(each); }));
    }
  }

  /// The expressions that need the values of all their operands.
  Value combine(const Expression& expression, List values) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
      case Kind::NewList: return values;
      case Kind::NewTuple: return {std::move(values), Type::Tuple};
      case Kind::NewDict: {
        Dict entries;
        for (size_t at = 0; at < values.size(); at += 2) set_entry(entries, values[at], values[at + 1], budget_);
        return entries;
      }
      case Kind::Attribute: return attribute_of(values[0], expression.value, budget_);
      case Kind::Item: return item_of(values[0], values[1], budget_);
      case Kind::Slice: return slice_of(values[0], values[1], values[2], values[3], budget_);
      case Kind::Not: return !values[0].truthy();
      case Kind::Arithmetic: return calculate(expression.name, values[0], values[1], budget_);
      default: return call(expression, values);
    }
  }

  bool compare_chain(const Expression& chain) {
    Value left = evaluate(chain.operands[0]);
    for (size_t index = 0; index < chain.labels.size(); ++index) {
      Value right = evaluate(chain.operands[index + 1]);
      if (!compare(chain.labels[index], left, right, budget_)) return false;
      left = std::move(right);
    }
    return true;
  }

  /// A call, a filter or a test.
  Value call(const Expression& expression, const List& values) {
    auto named = values.end() - std::ssize(expression.labels);
    Arguments arguments{.positional = List(values.begin() + 1, named)};
    for (const std::string& label : expression.labels) arguments.named.emplace_back(label, *named++);

    if (expression.kind != Expression::Kind::Call) {
      const auto find = expression.kind == Expression::Kind::Filter ? filter_named : test_named;
      return invoke(find(expression.name), values[0], std::move(arguments), runtime_);
    }
    const Callable& function = values[0].function();
    if (function.builtin) return invoke(*function.builtin, function.self, std::move(arguments), runtime_);
    // A namespace can carry a macro out of the scope that defined it.
    return in_scope(std::min(function.scope, innermost()), [&] {
      bind_parameters(*function.macro, arguments);
      return capture(function.macro->body);
    });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments) {
    budget_.spend(macro.parameters.size() * (1 + arguments.named.size()));
    size_t used = 0;
    for (const Statement::Parameter& parameter : macro.parameters) {
      const auto named = std::find_if(arguments.named.begin(), arguments.named.end(),
                                      [&](const auto& argument) { return argument.first == parameter.name; });
      Value value;
      if (used < arguments.positional.size()) {
        value = arguments.positional[used++];
      } else if (named != arguments.named.end()) {
        value = named->second;
        ++used;
      } else {
        value = evaluate(parameter.fallback);
      }
      scopes_.back().variables[parameter.name] = std::move(value);
    }
    if (used < arguments.positional.size() + arguments.named.size()) {
      throw Error("the macro {} got an argument that it does not take", macro.target.name);
    }
  }

  Runtime runtime_;
  Budget& budget_ = runtime_.budget;
  std::vector<Scope> scopes_;
  const Statement* current_ = nullptr;
};

}  // namespace

TracedText render(const Block& block, Variables variables, Budget budget, const std::tm& now) {
  return Evaluator(std::move(variables), budget, now).run(block);
}

}  // namespace hexlm::jinja
