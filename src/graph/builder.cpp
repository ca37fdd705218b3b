#include "graph/builder.hpp"

#include <fmt/format.h>

namespace hexlm {

Scope Scope::operator/(std::string_view name) const {
  return Scope(*builder_, path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name));
}

Scope Scope::slice(std::string_view name, int first, int total) const {
  Scope scope = *this / name;
  scope.fused_ = {path_, first, total};
  return scope;
}

Scope Scope::slice(std::string_view name, int first, int total, int run, int period) const {
  Scope scope = slice(name, first, total);
  scope.fused_.run = run;
  scope.fused_.period = period;
  return scope;
}

WeightId Scope::declare(std::string_view name, int rows, int columns, bool is_vector) const {
  auto& [graph, sources, unused_modules] = builder_->blueprint;
  const std::string full_name = (*this / name).path_;
  const auto found = std::ranges::find(graph.weights, full_name, &Weight::name);
  if (found != graph.weights.end()) return static_cast<WeightId>(found - graph.weights.begin());
  graph.weights.push_back(is_vector ? Weight{full_name, 1, rows} : Weight{full_name, rows, columns});
  if (fused_.tensor.empty()) {
    sources.push_back({full_name, 0, rows, columns});
  } else {
    sources.push_back({fmt::format("{}.{}", fused_.tensor, name),
                       fused_.first_row,
                       fused_.tensor_rows,
                       columns,
                       {},
                       fused_.run,
                       fused_.period});
  }
  return static_cast<WeightId>(sources.size()) - 1;
}

WeightId Scope::matrix(std::string_view name, int rows, int columns, float factor) const {
  const WeightId id = declare(name, rows, columns, false);
  builder_->blueprint.sources[id].adjustment.factor = factor;
  return id;
}

WeightId Scope::matrix_in_parts(std::string_view name, int rows, int columns, int parts) const {
  const WeightId id = declare(name, rows, columns, false);
  Weight& weight = builder_->blueprint.graph.weights[id];
  if (rows > std::numeric_limits<int>::max() / parts) throw Error("{} has too many rows", weight.name);
  weight.rows = rows * parts;
  weight.columns = columns / parts;
  return id;
}

WeightId Scope::identity(std::string_view name, int size) const {
  const WeightId id = declare(name, size, size, false);
  builder_->blueprint.sources[id] = {};
  return id;
}

WeightId Scope::vector(std::string_view name, int size, Adjustment adjustment) const {
  const WeightId id = declare(name, size, 1, true);
  builder_->blueprint.sources[id].adjustment = adjustment;
  return id;
}

Value Scope::emit(Op op, const std::vector<Value>& inputs) const {
  Node node{.name = path_, .op = std::move(op), .layer = builder_->layer};
  for (const Value& input : inputs) node.inputs.push_back(input.id);
  return {builder_, builder_->blueprint.graph.add(std::move(node))};
}

Value operator+(Value left, Value right) {
  return (Scope(*left.builder, right.node().name) / "residual").emit(Add{}, {left, right});
}

}  // namespace hexlm
