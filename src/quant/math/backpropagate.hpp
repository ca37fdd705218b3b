#pragma once

#include <functional>
#include <map>

#include "base/progress.hpp"
#include "cpu/evaluate.hpp"

namespace hexlm {

/// Takes the gradient of a loss from a node's output back to its inputs. It keeps the transposes of the weights that
/// it has met, so one serves one layer.
class Backward {
 public:
  Backward(const Graph& graph, ThreadPool& pool, LinearInputs linear_inputs = LinearInputs::Float)
      : graph_(graph), pool_(pool), linear_inputs_(linear_inputs) {}

  /// One for each input. Routed experts give zeros: the residual stream beside them carries most of a gradient.
  std::vector<Matrix> through(const Node& node, const Operands& inputs, const Matrix& gradient, const Window& window);

 private:
  Matrix through_int8(WeightId id, Matrix gradient);
  std::vector<Matrix> through_delta_rule(const DeltaRule& op, const Operands& inputs, const Matrix& gradient,
                                         const Window& window);

  const Graph& graph_;
  ThreadPool& pool_;
  LinearInputs linear_inputs_;
  std::map<WeightId, Matrix> transposes_;
  std::map<WeightId, Weight> int8_transposes_;
};

/// What a node computed for one window, and the gradients of the loss around it.
struct NodeGradients {
  ValueId id;
  size_t window;
  const Operands& inputs;
  const Matrix& output;
  const Matrix& of_output;
  std::span<const Matrix> of_inputs;  // the part that goes through this node
};

struct BackwardPass {
  std::string label;

  /// Defines the loss, by its gradient at the input of the head's last linear. A tower's other outputs count as in
  /// `drawn_loss`.
  std::function<Matrix(size_t window, const Matrix& head_input, const Matrix& logits)> start;

  /// For each node before that linear, from last to first.
  std::function<void(const NodeGradients&)> visit;

  /// When all windows have been through the layer. Optional.
  std::function<void(int layer)> finish_layer;

  /// In both directions.
  LinearInputs linear_inputs = LinearInputs::Float;
};

/// Goes forward and then backward, a layer at a time. Only the residual streams are kept in between.
void backpropagate(const Graph& graph, std::span<const Window> windows, const BackwardPass& pass, ThreadPool& pool,
                   Reporter& reporter);

/// A start for the loss of tokens that the model draws itself. The squares of such gradients are the Fisher
/// information: a small error e in a value costs a KL divergence of (e * gradient)^2 / 2. In a tower, that is what it
/// costs of the cosine with the right embeddings.
decltype(BackwardPass::start) drawn_loss(const Graph& graph, ThreadPool& pool);

}  // namespace hexlm
