#include "verify/gates/layer_check.hpp"

#include <cmath>

#include "npu/emulator.hpp"
#include "verify/gates/op_errors.hpp"

namespace hexlm {
namespace {

/// A residual stream is judged by what a layer adds to `before`: the stream's own size would hide a wrong layer.
double worst_row_error(const Matrix& found, const Matrix& expected, const Encoding& encoding, const Matrix* before,
                       double before_scale) {
  const Encoding in_steps = {encoding.bits, 1};
  double worst = 0;
  for (int row = 0; row < found.rows; ++row) {
    double difference = 0;
    double signal = 0;
    const std::vector<float> units = units_of(expected.row(row), encoding);
    for (int i = 0; i < found.columns; ++i) {
      const double value = expected.row(row)[i];
      difference += std::pow((found.row(row)[i] - value) / units[i], 2);
      signal += std::pow((value - (before == nullptr ? 0 : before->row(row)[i] * before_scale)) / units[i], 2);
    }
    worst = std::max(worst, beyond_rounding(std::sqrt(difference), std::sqrt(signal), found.columns, in_steps));
  }
  return worst;
}

}  // namespace

std::vector<LayerError> compare_outputs(const StaticGraph& graph, const std::vector<Weight>& weights,
                                        const Ports& ports, ThreadPool& pool) {
  std::vector<LayerError> errors;
  emulate(graph, weights, ports.inputs, pool, [&](const StaticNode& node, Matrix& expected) {
    const StaticTensor& tensor = graph.tensors[node.output];
    if (tensor.role != Role::Output) return;
    Matrix found = load_steps(tensor, ports.outputs);
    double& error = errors.emplace_back(LayerError{graph.name, node.layer, graph.label(node)}).error;
    const StaticTensor& earlier = graph.tensors[node.inputs[0]];
    const bool adds_to_stream = node.op == HtpOp::Add && graph.origins[node.origin].results.front() == node.output;
    if (adds_to_stream && (earlier.role == Role::Input || earlier.role == Role::Output)) {
      const Matrix before = load_steps(earlier, earlier.role == Role::Input ? ports.inputs : ports.outputs);
      error =
          worst_row_error(found, expected, tensor.encoding, &before, earlier.encoding.scale / tensor.encoding.scale);
    } else {
      error = worst_row_error(found, expected, tensor.encoding, nullptr, 0);
    }
    expected = std::move(found);
  });
  return errors;
}

}  // namespace hexlm
