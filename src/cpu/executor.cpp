#include "cpu/executor.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cpu/blocks.hpp"

namespace hexlm::cpu {

Setup make_setup(Graph graph, const Machine& machine, const CpuOptions& options) {
  graph.check_structure();
  for (const Node& node : graph.nodes) {
    for (const WeightId id : weights_of(node.op)) check_weight_data(graph.weights[id]);
  }
  if (options.chunk < 0) throw Error("a chunk cannot have {} rows", options.chunk);
  if (options.kv_bits != 8 && options.kv_bits != 16)
    throw Error("a KV cache has 8 or 16 bits, not {}", options.kv_bits);
  const bool quantize = !options.float_activations && std::ranges::any_of(graph.weights, is_quantized);
  Plan plan = make_plan(graph, quantize);
  return {.graph = std::move(graph),
          .machine = machine,
          .plan = std::move(plan),
          .cache_storage = options.kv_bits == 8 ? Storage::I8
                           : quantize           ? Storage::F16
                                                : Storage::F32,
          .chunk = options.chunk > 0 ? options.chunk : kBlockRows,
          .pages_out = options.pages_out,
          .profile = options.profile};
}

Executor::Executor(const Setup& setup, int context, int voices)
    : setup_(setup),
      nodes_(setup.graph.nodes),
      voices_(voices),
      most_rows_(voices > 1               ? voices
                 : setup.graph.is_tower() ? context
                                          : std::min(setup.chunk, context)),
      arena_(setup.plan.row_bytes * most_rows_),
      row_ops_(setup.machine, setup.graph, most_rows_),
      attender_(setup.machine),
      mixer_(setup.machine, setup.graph) {
  for (const Node& node : nodes_) {
    if (const auto* attention = node.as<Attention>()) {
      // A tower's layers keep nothing, so they take turns with one cache.
      const bool can_share = !attention->causal && !caches_.empty() && caches_.back().suits(*attention);
      for (int voice = 0; voice < voices && !can_share; ++voice)
        caches_.emplace_back(*attention, context, setup.cache_storage);
      first_caches_.push_back(caches_.size() - voices);
      attender_.reserve(*attention, context);
    }
    if (const auto* mixture = node.as<Experts>()) mixer_.reserve(*mixture, most_rows_);
  }
  for (const Stage& stage : setup.plan.stages) projections_.reserve(stage.steps.size());
}

void Executor::run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) {
  all_ = {0, chunk.rows()};
  wanted_ = {chunk.rows() - chunk.logit_rows, chunk.rows()};
  logits_ = logits.data();
  row_ops_.set_tokens(chunk.tokens, chunk.embeddings);
  row_ops_.set_positions(chunk.positions, chunk.final_length);
  auto first_cache = first_caches_.begin();
  for (const Stage& stage : setup_.plan.stages) {
    const ValueId id = stage.steps.front().value;
    switch (stage.kind) {
      case Stage::Kind::Rows: measure(&CpuProfile::elementwise, [&] { return run_rows(stage); }); break;
      case Stage::Kind::Experts: measure(&CpuProfile::experts, [&] { return run_experts(id); }); break;
      case Stage::Kind::Merge: measure(&CpuProfile::elementwise, [&] { return run_merge(id); }); break;
      case Stage::Kind::Linears:
        if (rows_for(id).size() == 0) break;
        measure(nodes_[id].layer == setup_.graph.layers() ? &CpuProfile::head : &CpuProfile::linear,
                [&] { return run_linears(stage); });
        break;
      case Stage::Kind::Attention:
        if (chunk.rows() > 1) reporter.check_cancelled();
        measure(&CpuProfile::attention, [&] { return run_attention(id, &caches_[*first_cache++], chunk); });
        break;
    }
    if (setup_.pages_out) setup_.graph.page_out(nodes_[id].layer);
  }
}

template <class Action>
void Executor::measure(CpuProfile::Entry CpuProfile::*kind, const Action& action) {
  if (setup_.profile == nullptr) {
    action();
    return;
  }
  const Stopwatch watch;
  const Work work = action();
  CpuProfile::Entry& entry = setup_.profile->*kind;
  entry.calls += 1;
  entry.seconds += watch.seconds();
  entry.bytes += work.bytes;
  entry.multiply_adds += work.multiply_adds;
  entry.in_floats += work.in_floats;
}

Work Executor::run_rows(const Stage& stage) {
  const bool any_for_all = std::ranges::any_of(stage.steps, [&](auto step) { return plan_of(step.value).all_rows; });
  for_each_row(setup_.machine.pool, any_for_all ? all_ : wanted_, [&](int row) {
    const Interval one = {row, row + 1};
    for (const auto [id, quantizes] : stage.steps) {
      if (row < rows_for(id).first) continue;
      const Node& node = nodes_[id];
      if (quantizes) {
        setup_.machine.kernels.integers.quantize(floats(id, one).data, node.width, groups(id, row));
        continue;
      }
      RowOps::Inputs inputs = {};
      for (size_t i = 0; i < node.inputs.size(); ++i) inputs[i] = floats(node.inputs[i], one).data;
      row_ops_.compute(node, row, inputs, floats(id, one).data);
    }
  });
  return {};
}

Work Executor::run_linears(const Stage& stage) {
  const ValueId first = stage.steps.front().value;
  const Interval rows = rows_for(first);
  projections_.clear();
  for (const Stage::Step& step : stage.steps) {
    const auto& op = std::get<Linear>(nodes_[step.value].op);
    projections_.push_back(
        {&setup_.graph.weights[op.weight], vector_of(setup_.graph, op.bias), floats(step.value, rows)});
  }
  return project(setup_.machine, activations(nodes_[first].inputs[0], rows), projections_);
}

Work Executor::run_merge(ValueId id) {
  const Rows<float> patches = floats(nodes_[id].inputs[0], all_);
  const Rows<float> out = floats(id, wanted_);
  const int merged = out.columns / patches.columns;
  for (int row = 0; row < patches.rows; ++row)
    std::copy_n(patches.row(row), patches.columns, out.row(row / merged) + row % merged * patches.columns);
  return {};
}

Work Executor::run_attention(ValueId id, KvCache* caches, const Chunk& chunk) {
  const int past = chunk.past;
  const Node& node = nodes_[id];
  Work work;
  for (int voice = 0; voice < voices_; ++voice) {
    const Interval own = voices_ > 1 ? Interval{voice, voice + 1} : all_;
    const Interval rows = voices_ > 1 ? own : rows_for(id);
    caches[voice].write(setup_.machine, past, floats(node.inputs[1], own).read_only(),
                        floats(node.inputs[2], own).read_only());
    work += attender_.run(std::get<Attention>(node.op), caches[voice], past + rows.first - own.first,
                          floats(node.inputs[0], rows).read_only(), floats(id, rows), chunk.positions);
  }
  return work;
}

Work Executor::run_experts(ValueId id) {
  const Node& node = nodes_[id];
  const Interval rows = rows_for(id);
  return mixer_.run(std::get<Experts>(node.op), activations(node.inputs[0], rows),
                    floats(node.inputs[1], rows).read_only(), floats(id, rows));
}

Rows<float> Executor::floats(ValueId id, Interval rows) const {
  const int width = nodes_[id].width;
  if (id + 1 == setup_.graph.size()) {
    const size_t stride = width;
    return {logits_ + (rows.first - wanted_.first) * stride, rows.size(), width, stride};
  }
  return {place<float>(plan_of(id).floats) + rows.first * stride_for(width), rows.size(), width, stride_for(width)};
}

InputGroup* Executor::groups(ValueId id, size_t row) const {
  return place<InputGroup>(plan_of(id).groups) + row * groups_in(nodes_[id].width);
}

Activations Executor::activations(ValueId id, Interval rows) const {
  return {floats(id, rows).read_only(), plan_of(id).quantized ? groups(id, rows.first) : nullptr};
}

}  // namespace hexlm::cpu
