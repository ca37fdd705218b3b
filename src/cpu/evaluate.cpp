#include "cpu/evaluate.hpp"

#include "base/error.hpp"
#include "cpu/attention.hpp"
#include "cpu/experts.hpp"
#include "cpu/row_ops.hpp"
#include "cpu/shares.hpp"

namespace hexlm {
namespace {

Matrix embed_patches(const Graph& graph, const EmbedPatches& op, const Window& window, ThreadPool& pool) {
  const cpu::Machine machine = {cpu::default_kernels(), pool};
  const Weight& weight = graph.weights[op.weight];
  if (window.inputs.columns != weight.columns)
    throw Error("{} takes patches of {} values, but gets {}", weight.name, weight.columns, window.inputs.columns);
  Matrix result(window.rows(), weight.rows);
  const cpu::Projection projection = {&weight, cpu::vector_of(graph, op.bias), writable_rows_of(result)};
  cpu::project(machine, {rows_of(window.inputs)}, {&projection, 1});
  std::vector<float> place(result.columns);
  for (int row = 0; op.places != kNoWeight && row < result.rows; ++row) {
    graph.weights[op.places].read_row(place_of(op, window.positions[row]), place);
    machine.kernels.floats.add(result.row(row).data(), place.data(), result.columns, result.row(row).data());
  }
  return result;
}

}  // namespace

Matrix evaluate(const Graph& graph, const Node& node, const Operands& inputs, const Window& window, ThreadPool& pool,
                LinearInputs linear_inputs) {
  const auto* linear = node.as<Linear>();
  if (linear != nullptr && linear_inputs == LinearInputs::Int8 && cpu::is_quantized(graph.weights[linear->weight]))
    return multiply_quantized(*inputs[0], graph.weights[linear->weight], cpu::vector_of(graph, linear->bias), pool);
  if (const auto* embed = node.as<EmbedPatches>()) return embed_patches(graph, *embed, window, pool);
  if (node.as<SelectRows>() != nullptr) return inputs[0]->with_columns(node.width);
  const cpu::Machine machine = {cpu::default_kernels(), pool};
  const auto input = [&](int index) { return rows_of(*inputs[index]); };
  Matrix result(inputs.empty() ? window.rows() : inputs[0]->rows, node.width);
  const Rows<float> out = writable_rows_of(result);

  if (linear != nullptr) {
    const cpu::Projection projection = {&graph.weights[linear->weight], cpu::vector_of(graph, linear->bias), out};
    cpu::project(machine, {input(0)}, {&projection, 1});
  } else if (const auto* attention = node.as<Attention>()) {
    cpu::KvCache cache(*attention, out.rows, cpu::Storage::F32);
    cache.write(machine, 0, input(1), input(2));
    cpu::Attender(machine).run(*attention, cache, 0, input(0), out, window.positions);
  } else if (const auto* mixture = node.as<Experts>()) {
    cpu::ExpertMixer(machine, graph).run(*mixture, {input(0)}, input(1), out);
  } else {
    const bool rotates = node.as<Rope>() != nullptr;
    cpu::RowOps ops(machine, graph, rotates ? window.rows() : 0);
    ops.set_tokens(window.tokens, window.inputs.values);
    if (rotates) ops.set_positions(window.positions, window.rows() + window.beyond);
    cpu::for_each_row(pool, {0, out.rows}, [&](int row) {
      cpu::RowOps::Inputs operands = {};
      for (size_t i = 0; i < inputs.size(); ++i) operands.at(i) = inputs[i]->row(row).data();
      ops.compute(node, row, operands, out.row(row));
    });
  }
  return result;
}

Matrix multiply_quantized(const Matrix& x, const Weight& weight, const float* bias, ThreadPool& pool) {
  const cpu::Machine machine = {cpu::default_kernels(), pool};
  const size_t row_groups = cpu::groups_in(x.columns);
  const auto groups = std::make_unique_for_overwrite<cpu::InputGroup[]>(x.rows * row_groups);
  cpu::for_each_row(pool, {0, x.rows}, [&](int row) {
    machine.kernels.integers.quantize(x.row(row).data(), x.columns, &groups[row * row_groups]);
  });
  Matrix result(x.rows, weight.rows);
  const cpu::Projection projection = {&weight, bias, writable_rows_of(result)};
  cpu::project(machine, {rows_of(x), groups.get()}, {&projection, 1});
  return result;
}

}  // namespace hexlm
