#pragma once

#include <map>

#include "cpu/evaluate.hpp"

namespace hexlm {

/// Takes the gradient of a loss from a node's output back to its inputs. It keeps the transposes of the weights that
/// it has met, so one serves one layer.
class Backward {
 public:
  Backward(const Graph& graph, ThreadPool& pool) : graph_(graph), pool_(pool) {}

  /// One for each input. Routed experts give zeros: the residual stream beside them carries most of a gradient.
  std::vector<Matrix> through(const Node& node, const Operands& inputs, const Matrix& gradient, const Window& window);

 private:
  const Graph& graph_;
  ThreadPool& pool_;
  std::map<WeightId, Matrix> transposes_;
};

}  // namespace hexlm
