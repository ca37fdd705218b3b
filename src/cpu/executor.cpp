#include "cpu/executor.hpp"

#include <algorithm>

#include "base/functional.hpp"
#include "cpu/blocks.hpp"

namespace hexlm::cpu {

Setup make_setup(Graph graph, const Machine& machine, const CpuOptions& options) {
  graph.check_structure();
  for (const Node& node : graph.nodes) {
    for (const WeightId id : weights_of(node.op)) check_weight_data(graph.weights[id]);
  }
  if (options.chunk < 0) throw Error("a chunk cannot have {} rows", options.chunk);
  if (options.kv_bits != 0 && options.kv_bits != 8 && options.kv_bits != 16)
    throw Error("a KV cache has 8 or 16 bits, not {}", options.kv_bits);
  const bool quantize = !options.float_activations && std::ranges::any_of(graph.weights, is_quantized);
  Plan plan = make_plan(graph, quantize);
  std::optional<Weight> coarse_head;
  if (quantize && options.shortlists) coarse_head = make_coarse_head(graph, machine.pool);
  return {.graph = std::move(graph),
          .machine = machine,
          .plan = std::move(plan),
          .coarse_head = std::move(coarse_head),
          .cache_storage = options.kv_bits == 8 ? Storage::I8
                           : quantize           ? Storage::F16
                                                : Storage::F32,
          .chunk = options.chunk > 0 ? options.chunk : kBlockRows,
          .pages_out = options.pages_out,
          .profile = options.profile};
}

Executor::Executor(const Setup& setup, int context, int sequences)
    : setup_(setup),
      nodes_(setup.graph.nodes),
      sequences_(sequences),
      most_rows_(sequences > 1              ? sequences
                 : setup.graph.has_states() ? std::min(setup.chunk, context)
                                            : context),
      arena_(setup.plan.row_bytes * most_rows_),
      row_ops_(setup.machine, setup.graph, most_rows_),
      ops_(setup.machine, setup.graph, setup.cache_storage) {
  for (const State& state : setup.graph.states) {
    // A chunk's keys and values go in before its first row has read the window.
    const int rows = state.ring_rows(context, std::max(most_rows_, State::kSpareRows));
    for (int sequence = 0; sequence < sequences; ++sequence) {
      switch (state.kind) {
        case State::Kind::KeysAndValues:
          states_.emplace_back(KvCache(*nodes_[state.writer].as<Attention>(), rows, setup.cache_storage));
          break;
        case State::Kind::LastRows: states_.emplace_back(LastRows(state)); break;
        case State::Kind::Recurrent: states_.emplace_back(RecurrentState(state)); break;
      }
    }
  }
  for (const Node& node : nodes_) ops_.reserve(node, most_rows_, context);
  for (const Stage& stage : setup.plan.stages) projections_.reserve(stage.steps.size());
  if (setup.coarse_head) shortlister_.emplace(setup.machine, *setup.coarse_head);
}

void Executor::run(const Chunk& chunk, Reporter& reporter) {
  chunk_ = &chunk;
  all_ = {0, chunk.rows()};
  wanted_ = {chunk.rows() - chunk.output_rows, chunk.rows()};
  row_ops_.set_window(chunk);
  for (const Stage& stage : setup_.plan.stages) {
    const ValueId id = stage.steps.front().value;
    switch (stage.kind) {
      case Stage::Kind::Rows: measure(&CpuProfile::elementwise, [&] { return run_rows(stage); }); break;
      case Stage::Kind::Linears:
        if (rows_for(id).size() == 0) break;
        measure(nodes_[id].layer == setup_.graph.layers() ? &CpuProfile::head : &CpuProfile::linear,
                [&] { return run_linears(stage); });
        break;
      case Stage::Kind::Single:
        if (chunk.rows() > 1) reporter.check_cancelled();
        measure(nodes_[id].is<Attention>() || nodes_[id].is<DeltaRule>() ? &CpuProfile::attention
                : nodes_[id].is<Experts>()                               ? &CpuProfile::experts
                                                                         : &CpuProfile::elementwise,
                [&] { return run_single(id); });
        break;
    }
    if (setup_.pages_out) setup_.graph.page_out(nodes_[id].layer);
  }
  for (StateMemory& state : states_)
    std::visit(Overloaded{[](KvCache& /*is_written_at_once*/) {}, [](auto& waiting) { waiting.commit(); }}, state);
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
  entry.in_shorts += work.in_shorts;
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
      for (size_t i = 0; i < node.inputs.size(); ++i) inputs.at(i) = floats(node.inputs[i], one).data;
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
  const ValueId x = nodes_[first].inputs[0];
  const Activations inputs = {floats(x, rows).read_only(), groups(x, rows.first)};
  if (shortlister_ && !chunk_->full_head && first == setup_.graph.size() - 1)
    return shortlister_->project(inputs, projections_.front());
  return project(setup_.machine, inputs, projections_);
}

Work Executor::run_single(ValueId id) {
  const Node& node = nodes_[id];
  const int turns = node.state == kNoState ? 1 : sequences_;
  Work work;
  for (int turn = 0; turn < turns; ++turn) {
    const Interval all = turns > 1 ? Interval{turn, turn + 1} : all_;
    const Interval rows = turns > 1 ? all : rows_for(id);
    Call call{.node = node, .window = *chunk_, .out = floats(id, rows), .past = chunk_->past};
    for (int i = 0; i < std::ssize(node.inputs); ++i)
      call.in.at(i) = floats(node.inputs[i], needs_all_rows(node, i) ? all : rows).read_only();
    if (!node.inputs.empty()) call.groups = groups(node.inputs[0], rows.first);
    if (node.state != kNoState) call.state = &states_[node.state * sequences_ + turn];
    if (setup_.graph.writes_state(id)) write_state(call);
    work += ops_.run(call);
  }
  return work;
}

void Executor::write_state(const Call& call) const {
  std::visit(Overloaded{[&](KvCache& cache) { cache.write(setup_.machine, call.past, call.in[1], call.in[2]); },
                        [&](LastRows& last_rows) { last_rows.stage(call.past, call.in[0]); },
                        [](RecurrentState& /*is_written_by_its_op*/) {}},
             *call.state);
}

Rows<float> Executor::floats(ValueId id, Interval rows) const {
  const int width = nodes_[id].width;
  if (const int output = plan_of(id).output; output >= 0) {
    const size_t stride = width;
    return {chunk_->outputs[output].data() + (rows.first - wanted_.first) * stride, rows.size(), width, stride};
  }
  return {place<float>(plan_of(id).floats) + rows.first * stride_for(width), rows.size(), width, stride_for(width)};
}

InputGroup* Executor::groups(ValueId id, size_t row) const {
  return plan_of(id).quantized ? place<InputGroup>(plan_of(id).groups) + row * groups_in(nodes_[id].width) : nullptr;
}

}  // namespace hexlm::cpu
