#include "cpu/row_ops.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "cpu/linear.hpp"
#include "cpu/shares.hpp"

namespace hexlm::cpu {

RowOps::RowOps(const Machine& machine, const Graph& graph, int most_rows) : machine_(machine), graph_(graph) {
  for (const RopeSpec& spec : graph.ropes) angles_.emplace_back(most_rows, 2 * spec.pairs());
}

bool RowOps::copy_input(std::string_view name, int row, float* out) const {
  const auto given = window_->inputs.find(name);
  if (given != window_->inputs.end()) std::ranges::copy(given->second.row(row), out);
  return given != window_->inputs.end();
}

void RowOps::set_window(const Window& window) {
  window_ = &window;
  if (angles_.empty() || angles_.front().rows == 0) return;
  for_each_row(machine_.pool, {0, window.rows()}, [&](int row) {
    for (size_t index = 0; index < angles_.size(); ++index) {
      const RopeSpec& spec = graph_.ropes[index];
      const std::span<float> both = angles_[index].row(row);
      spec.angles(window.positions[row], window.rows() + window.other_rows, both.first(spec.pairs()),
                  both.last(spec.pairs()));
    }
  });
}

void RowOps::rotate(const Rope& op, int row, const float* x, int width, float* out) const {
  const int pairs = graph_.ropes[op.spec].pairs();
  const float* cos = angles_[op.spec].row(row).data();
  for (int head = 0; head < width; head += op.head_dim) {
    machine_.kernels.floats.rotate(x + head, cos, cos + pairs, pairs, out + head);
    std::copy(x + head + 2 * pairs, x + head + op.head_dim, out + head + 2 * pairs);
  }
}

void RowOps::compute(const Node& node, int row, Inputs inputs, float* out) const {
  const FloatKernels& kernels = machine_.kernels.floats;
  const float* x = inputs[0];
  const int width = node.width;
  std::visit(Overloaded{
                 [&](const Embed& op) {
                   if (!copy_input(kEmbeddings, row, out))
                     graph_.weights[op.table].read_row(window_->tokens[row], std::span(out, width));
                 },
                 [&](const LookUp& op) {
                   graph_.weights[op.table].read_row(op.row_of(window_->tokens[row]), std::span(out, width));
                 },
                 [&](const InputRows& op) {
                   if (!copy_input(op.input, row, out)) std::fill_n(out, width, 0);
                 },
                 [&](const RmsNorm& op) {
                   const int part = width / op.groups;
                   for (int first = 0; first < width; first += part) {
                     kernels.rms_norm(x + first, vector_of(graph_, op.gain), op.epsilon, part, out + first);
                   }
                 },
                 [&](const LayerNorm& op) {
                   const int part = width / op.groups;
                   for (int first = 0; first < width; first += part) {
                     kernels.layer_norm(x + first, vector_of(graph_, op.gain), vector_of(graph_, op.bias), op.epsilon,
                                        part, out + first);
                   }
                 },
                 [&](const Rope& op) { rotate(op, row, x, width, out); },
                 [&](const Add& /*op*/) { kernels.add(x, inputs[1], width, out); },
                 [&](const Gated& op) { kernels.gate(op.nonlinearity, x, inputs[1], width, out); },
                 [&](const Activate& op) { kernels.gate(op.nonlinearity, x, nullptr, width, out); },
                 [&](const Scale& op) {
                   const float* gain = vector_of(graph_, op.gain);
                   if (gain != nullptr && graph_.weights[op.gain].columns > 1)
                     return kernels.gate(Nonlinearity::Identity, x, gain, width, out);
                   kernels.mix(x, gain == nullptr ? 1 : *gain, x, 0, width, out);
                 },
                 [&](const Hadamard& op) {
                   std::copy_n(x, width, out);
                   op.transform({out, out + width});
                 },
                 [&](const HeavyOp auto& op) { throw Error("{} ({}) cannot run row by row", node.name, op.kName); },
             },
             node.op);
}

}  // namespace hexlm::cpu
