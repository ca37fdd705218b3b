#include "cpu/op_runner.hpp"

#include "cpu/shares.hpp"

namespace hexlm::cpu {

void OpRunner::reserve(const Node& node, int rows, int context) {
  if (const auto* attention = node.as<Attention>()) attender_.reserve(*attention, context);
  if (const auto* mixture = node.as<Experts>()) mixer_.reserve(*mixture, rows);
  if (const auto* convolution = node.as<CausalConv>()) convolver_.reserve(*convolution);
  if (const auto* rule = node.as<DeltaRule>()) delta_mixer_.reserve(*rule, rows);
}

Work OpRunner::run(const LightOp auto& /*op*/, const Call& call) {
  RowOps ops(machine_, graph_, call.node.is<Rope>() ? call.window.rows() : 0);
  ops.set_window(call.window);
  for_each_row(machine_.pool, {0, call.out.rows}, [&](int row) {
    ops.compute(call.node, row, {call.in[0].row(row), call.in[1].row(row)}, call.out.row(row));
  });
  return {};
}

Work OpRunner::run(const EmbedPatches& op, const Call& call) {
  const Weight& weight = graph_.weights[op.weight];
  const Matrix& patches = call.window.inputs.at(kPatches);
  if (patches.columns != weight.columns)
    throw Error("{} takes patches of {} values, but gets {}", weight.name, weight.columns, patches.columns);
  const Projection projection = {&weight, vector_of(graph_, op.bias), call.out};
  const Work work = project(machine_, {rows_of(patches)}, {&projection, 1});
  if (op.places == kNoWeight) return work;
  const Matrix places = op.places_for(graph_, call.window.positions);
  for (int row = 0; row < call.out.rows; ++row)
    machine_.kernels.floats.add(call.out.row(row), places.row(row).data(), call.out.columns, call.out.row(row));
  return work;
}

Work OpRunner::run(const Linear& op, const Call& call) {
  const Projection projection = {&graph_.weights[op.weight], vector_of(graph_, op.bias), call.out};
  return project(machine_, {call.in[0], call.groups}, {&projection, 1});
}

Work OpRunner::run(const Attention& op, const Call& call) {
  const int rows = call.in[1].rows;
  if (call.state == nullptr) {
    if (!scratch_cache_ || !scratch_cache_->suits(op) || scratch_cache_->capacity() < rows)
      scratch_cache_.emplace(op, rows, storage_);
    scratch_cache_->write(machine_, 0, call.in[1], call.in[2]);
  }
  const KvCache& cache = call.state == nullptr ? *scratch_cache_ : std::get<KvCache>(*call.state);
  return attender_.run(op, cache, call.past + rows - call.out.rows, call.in[0], call.out, call.window.positions);
}

Work OpRunner::run(const Experts& op, const Call& call) {
  return mixer_.run(op, {call.in[0], call.groups}, call.in[1], call.out);
}

Work OpRunner::run(const CausalConv& op, const Call& call) {
  const Rows<const float>& x = call.in[0];
  const auto row_at = [&](int row) -> const float* {
    if (call.past + row < 0) return nullptr;
    return row >= 0 ? x.row(row) : std::get<LastRows>(*call.state).row(call.past + row);
  };
  convolver_.reserve(op);
  for_each_row(machine_.pool, {0, call.out.rows}, [&](int row) {
    convolver_.convolve(op, x.rows - call.out.rows + row, {0, x.columns}, row_at, call.out.row(row));
  });
  return {};
}

Work OpRunner::run(const DeltaRule& op, const Call& call) {
  if (call.state != nullptr)
    return delta_mixer_.run(op, call.in, call.past, std::get<RecurrentState>(*call.state), call.out);
  RecurrentState fresh(graph_.states[call.node.state]);
  return delta_mixer_.run(op, call.in, 0, fresh, call.out);
}

Work OpRunner::run(const SelectRows& op, const Call& call) {
  const Rows<const float>& x = call.in[0];
  for (int row = 0; row < x.rows; ++row)
    std::copy_n(x.row(row), x.columns, call.out.row(row / op.merged) + row % op.merged * x.columns);
  return {};
}

Work OpRunner::run(const Call& call) {
  return std::visit([&](const auto& op) { return this->run(op, call); }, call.node.op);
}

}  // namespace hexlm::cpu
