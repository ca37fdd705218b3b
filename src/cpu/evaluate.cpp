#include "cpu/evaluate.hpp"

#include "cpu/op_runner.hpp"
#include "cpu/shares.hpp"

namespace hexlm {

namespace {

std::unique_ptr<cpu::InputGroup[]> quantize_rows(const Matrix& x, ThreadPool& pool) {
  const size_t row_groups = cpu::groups_in(x.columns);
  auto groups = std::make_unique_for_overwrite<cpu::InputGroup[]>(x.rows * row_groups);
  cpu::for_each_row(pool, {0, x.rows}, [&](int row) {
    cpu::default_kernels().integers.quantize(x.row(row).data(), x.columns, &groups[row * row_groups]);
  });
  return groups;
}

}  // namespace

Matrix evaluate(const Graph& graph, const Node& node, const Operands& inputs, const Window& window, ThreadPool& pool,
                LinearInputs linear_inputs) {
  const auto* linear = node.as<Linear>();
  if (linear != nullptr && linear_inputs == LinearInputs::Int8 && cpu::is_quantized(graph.weights[linear->weight]))
    return multiply_quantized(*inputs[0], graph.weights[linear->weight], cpu::vector_of(graph, linear->bias), pool);
  const int merged = node.is<SelectRows>() ? node.as<SelectRows>()->merged : 1;
  Matrix result(inputs.empty() ? window.rows() : inputs[0]->rows / merged, node.width);
  const auto groups =
      node.is<Experts>() && linear_inputs == LinearInputs::Int8 ? quantize_rows(*inputs[0], pool) : nullptr;
  cpu::Call call{.node = node, .window = window, .out = writable_rows_of(result), .groups = groups.get()};
  for (size_t i = 0; i < inputs.size(); ++i) call.in.at(i) = rows_of(*inputs[i]);
  cpu::OpRunner({cpu::default_kernels(), pool}, graph, cpu::Storage::F32).run(call);
  return result;
}

Matrix multiply_quantized(const Matrix& x, const Weight& weight, const float* bias, ThreadPool& pool) {
  const auto groups = quantize_rows(x, pool);
  Matrix result(x.rows, weight.rows);
  const cpu::Projection projection = {&weight, bias, writable_rows_of(result)};
  cpu::project({cpu::default_kernels(), pool}, {rows_of(x), groups.get()}, {&projection, 1});
  return result;
}

}  // namespace hexlm
