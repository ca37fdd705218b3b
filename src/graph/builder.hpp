#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace hexlm {

/// Makes a weight of what a checkpoint has: (stored + offset) * factor.
struct Adjustment {
  float offset = 0;
  float factor = 1;
};

/// Where a checkpoint keeps a weight: some or all of the rows of a tensor.
struct WeightSource {
  std::string tensor;  // empty for an identity
  int first_row = 0;
  int tensor_rows = 0;
  int tensor_columns = 0;  // 1 for a vector
  Adjustment adjustment;
  // Where several parts take turns: so many rows, once in each period.
  int run = 0;
  int period = 0;

  int tensor_row(int row) const { return first_row + (run == 0 ? row : row / run * period + row % run); }

  Shape shape() const { return tensor_columns == 1 ? Shape{tensor_rows} : Shape{tensor_rows, tensor_columns}; }
};

/// A graph made from a config alone, whose weights have yet to be read.
struct Blueprint {
  Graph graph;
  std::vector<WeightSource> sources;        // one for each weight
  std::vector<std::string> unused_modules;  // which checkpoints may hold all the same
};

struct GraphBuilder {
  Blueprint blueprint;
  int layer = -1;  // that new nodes belong to
};

/// A node's output, while a graph is being built.
struct Value {
  GraphBuilder* builder;
  ValueId id;

  const Node& node() const { return builder->blueprint.graph.nodes[id]; }
  int width() const { return node().width; }
  void give_as(std::string output, float cap = 0) const {
    builder->blueprint.graph.outputs.push_back({std::move(output), id, cap});
  }
};

/// A module's place among a checkpoint's tensor names: `Scope(builder) / "model" / "layers" / 3`.
class Scope {
 public:
  explicit Scope(GraphBuilder& builder, std::string path = "") : builder_(&builder), path_(std::move(path)) {}

  Scope operator/(std::string_view name) const;
  Scope operator/(int index) const { return *this / std::to_string(index); }

  /// Declares this module's tensor `name`, or finds it if it has been declared.
  WeightId matrix(std::string_view name, int rows, int columns, float factor = 1) const;
  /// The same with each row cut into parts, which become rows. Each then gets a scale of its own.
  WeightId matrix_in_parts(std::string_view name, int rows, int columns, int parts) const;
  /// A matrix that no checkpoint has.
  WeightId identity(std::string_view name, int size) const;
  WeightId vector(std::string_view name, int size, Adjustment adjustment = {}) const;

  /// A part of a fused module, whose outputs are the `total` of all the parts: this one's start at `first`.
  Scope slice(std::string_view name, int first, int total) const;
  /// The same, where the parts take turns: this one has `run` outputs in each `period`.
  Scope slice(std::string_view name, int first, int total, int run, int period) const;

  /// Lets a checkpoint have tensors of this module, although the model has no use for them.
  void leave_unused() const { builder_->blueprint.unused_modules.push_back(path_ + "."); }

  /// Adds a node with this scope's name.
  Value emit(Op op, const std::vector<Value>& inputs) const;

 private:
  WeightId declare(std::string_view name, int rows, int columns, bool is_vector) const;

  GraphBuilder* builder_;
  std::string path_;
  WeightSource fused_;  // of a part: the fused module's path, and the part's place in it
};

Value operator+(Value left, Value right);

}  // namespace hexlm
