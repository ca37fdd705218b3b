#include "cpu/row_ops.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "cpu/linear.hpp"
#include "cpu/shares.hpp"

namespace hexlm::cpu {

bool is_row_op(const Op& op) {
  return !std::holds_alternative<Linear>(op) && !std::holds_alternative<Attention>(op) &&
         !std::holds_alternative<Experts>(op);
}

RowOps::RowOps(const Machine& machine, const Graph& graph, int most_rows) : machine_(machine), graph_(graph) {
  for (const RopeSpec& spec : graph.ropes) angles_.emplace_back(most_rows, 2 * spec.pairs());
}

void RowOps::set_tokens(std::span<const Token> tokens, std::span<const float> embeddings) {
  tokens_ = tokens;
  embeddings_ = embeddings;
}

void RowOps::set_positions(std::span<const Position> positions, int final_length) {
  for_each_row(machine_.pool, {0, static_cast<int>(positions.size())}, [&](int row) {
    for (size_t index = 0; index < angles_.size(); ++index) {
      const RopeSpec& spec = graph_.ropes[index];
      const std::span<float> both = angles_[index].row(row);
      spec.angles(positions[row], final_length, both.first(spec.pairs()), both.last(spec.pairs()));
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
  std::visit(
      Overloaded{
          [&](const Embed& op) {
            if (embeddings_.empty()) return graph_.weights[op.table].read_row(tokens_[row], std::span(out, width));
            std::copy_n(&embeddings_[static_cast<size_t>(row) * width], width, out);
          },
          [&](const EmbedPatches& /*op*/) { std::copy_n(&embeddings_[static_cast<size_t>(row) * width], width, out); },
          [&](const RmsNorm& op) {
            const int part = width / op.groups;
            for (int first = 0; first < width; first += part) {
              kernels.rms_norm(x + first, vector_of(graph_, op.gain), op.epsilon, part, out + first);
            }
          },
          [&](const LayerNorm& op) {
            const int part = width / op.groups;
            for (int first = 0; first < width; first += part) {
              kernels.layer_norm(x + first, vector_of(graph_, op.gain), vector_of(graph_, op.bias), op.epsilon, part,
                                 out + first);
            }
          },
          [&](const Rope& op) { rotate(op, row, x, width, out); },
          [&](const Add& /*op*/) { kernels.add(x, inputs[1], width, out); },
          [&](const Gated& op) { kernels.gate(op.nonlinearity, x, inputs[1], width, out); },
          [&](const Activate& op) { kernels.gate(op.nonlinearity, x, nullptr, width, out); },
          [&](const SelectRows& /*op*/) { std::copy_n(x, width, out); },
          [&](const auto& op) { throw Error("{} ({}) cannot run row by row", node.name, op.kName); },
      },
      node.op);
}

}  // namespace hexlm::cpu
