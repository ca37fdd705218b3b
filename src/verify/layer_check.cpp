#include "verify/layer_check.hpp"

#include <cmath>

#include "npu/emulator.hpp"

namespace hexlm {
namespace {

// Each side rounds a few times on the way to an output, so two that are right still differ by about this many steps.
// An 8-bit output has only its own rounding to speak of.
double rounding_steps(const Encoding& encoding) { return encoding.bits == 8 ? 0.5 : 1.5; }

/// A residual stream is judged by what a layer adds to `before`: the stream's own size would hide a wrong layer.
double worst_row_error(const Matrix& found, const Matrix& expected, double steps, const Matrix* before,
                       double before_scale) {
  double worst = 0;
  for (int row = 0; row < found.rows; ++row) {
    double difference = 0;
    double signal = 0;
    for (int i = 0; i < found.columns; ++i) {
      const double value = expected.row(row)[i];
      difference += std::pow(found.row(row)[i] - value, 2);
      signal += std::pow(value - (before == nullptr ? 0 : before->row(row)[i] * before_scale), 2);
    }
    const double rounding = steps * std::sqrt(found.columns);
    worst = std::max(worst, (std::sqrt(difference) - rounding) / std::max(std::sqrt(signal), rounding));
  }
  return worst;
}

}  // namespace

std::vector<LayerError> compare_layers(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& ports,
                                       ThreadPool& pool) {
  std::vector<LayerError> errors;
  emulate(graph, weights, ports.inputs, pool, [&](const StaticNode& node, Matrix& expected) {
    const StaticTensor& tensor = graph.tensors[node.output];
    if (tensor.role != Role::Output) return;
    Matrix found = load_steps(tensor, ports.outputs);
    const double steps = rounding_steps(tensor.encoding);
    double error = 0;
    const StaticTensor& earlier = graph.tensors[node.inputs[0]];
    if (node.op == HtpOp::Add && (earlier.role == Role::Input || earlier.role == Role::Output)) {
      const Matrix before = load_steps(earlier, earlier.role == Role::Input ? ports.inputs : ports.outputs);
      error = worst_row_error(found, expected, steps, &before, earlier.encoding.scale / tensor.encoding.scale);
    } else {
      error = worst_row_error(found, expected, steps, nullptr, 0);
    }
    if (errors.empty() || errors.back().layer != node.layer) errors.push_back({graph.name, node.layer});
    if (error >= errors.back().error) errors.back() = {graph.name, node.layer, tensor.name, error};
    expected = std::move(found);
  });
  return errors;
}

}  // namespace hexlm
