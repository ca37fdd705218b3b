#include "cpu/experts.hpp"

#include <algorithm>
#include <array>

#include "cpu/shares.hpp"

namespace hexlm::cpu {

void ExpertMixer::reserve(const Experts& op, int rows) {
  const Weight& gate = graph_.weights[op.experts.front().gate];
  const size_t count = rows;
  routes_.reserve(count * op.chosen);
  members_.reserve(count);
  floats_.reserve<float>(count * (gate.columns + 2 * gate.rows));
  groups_.reserve<InputGroup>(count * groups_in(std::max(gate.columns, gate.rows)));
}

Work ExpertMixer::run(const Experts& op, const Activations& x, Rows<const float> logits, Rows<float> out) {
  reserve(op, out.rows);
  const size_t chosen = op.chosen;
  routes_.resize(out.rows * chosen);
  for_each_row(machine_.pool, {0, out.rows}, [&](int row) {
    op.route({logits.row(row), op.experts.size()}, std::span(routes_).subspan(row * chosen, chosen));
    std::fill_n(out.row(row), out.columns, 0.F);
  });

  // A row's experts are added in the order of their numbers, which the other rows have no say in.
  Work work;
  for (int expert = 0; expert < std::ssize(op.experts); ++expert) {
    members_.clear();
    for (size_t i = 0; i < routes_.size(); ++i) {
      if (routes_[i].expert == expert) members_.push_back({static_cast<int>(i / chosen), routes_[i].weight});
    }
    if (!members_.empty()) work += run_expert(op, op.experts[expert], x, out);
  }
  return work;
}

Work ExpertMixer::run_expert(const Experts& op, const Expert& expert, const Activations& x, Rows<float> out) {
  const Kernels& kernels = machine_.kernels;
  const int rows = static_cast<int>(members_.size());
  const int hidden = out.columns;
  const int inner = graph_.weights[expert.gate].rows;
  const Rows<float> own = {floats_.as<float>().data(), rows, hidden, static_cast<size_t>(hidden)};  // in, then out
  const Rows<float> gates = {own.row(rows), rows, inner, static_cast<size_t>(inner)};
  const Rows<float> ups = {gates.row(rows), rows, inner, static_cast<size_t>(inner)};
  InputGroup* groups = x.groups == nullptr ? nullptr : groups_.as<InputGroup>().data();

  for_each_row(machine_.pool, {0, rows}, [&](int row) {
    const size_t count = groups_in(hidden);
    std::copy_n(x.floats.row(members_[row].row), hidden, own.row(row));
    if (groups != nullptr) std::copy_n(x.groups + members_[row].row * count, count, groups + row * count);
  });
  const std::array<Projection, 2> widening = {
      {{&graph_.weights[expert.gate], nullptr, gates}, {&graph_.weights[expert.up], nullptr, ups}}};
  Work work = project(machine_, {own.read_only(), groups}, widening);

  for_each_row(machine_.pool, {0, rows}, [&](int row) {
    kernels.floats.gate(op.nonlinearity, gates.row(row), ups.row(row), inner, gates.row(row));
    if (groups != nullptr) kernels.integers.quantize(gates.row(row), inner, groups + row * groups_in(inner));
  });
  const Projection narrowing = {&graph_.weights[expert.down], nullptr, own};
  work += project(machine_, {gates.read_only(), groups}, {&narrowing, 1});

  for_each_row(machine_.pool, {0, rows}, [&](int row) {
    float* sums = out.row(members_[row].row);
    kernels.floats.mix(sums, 1, own.row(row), members_[row].weight, hidden, sums);
  });
  return work;
}

}  // namespace hexlm::cpu
