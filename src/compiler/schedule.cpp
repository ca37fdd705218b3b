// The last pass of lowering: what the host does around the static graphs.
#include <map>

#include "base/functional.hpp"
#include "compiler/lower.hpp"
#include "compiler/lower_ops.hpp"

namespace hexlm {
namespace {

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Plan& plan, const std::vector<StaticGraph>& graphs)
      : graph_(graph),
        plan_(plan),
        graphs_(graphs),
        program_{plan.layout.context, static_cast<int>(plan.shards.size())} {}

  Program run() && {
    for (const ChunkShape& shape : plan_.layout.shapes) add_schedule(shape);
    for (const int rows : plan_.layout.head_rows()) add_head(rows);
    return std::move(program_);
  }

 private:
  /// The buffer of that name, made long enough.
  BufferId buffer(const ProgramBuffer& wanted) {
    std::vector<ProgramBuffer>& buffers = program_.buffers;
    const auto [known, is_new] = buffer_ids_.try_emplace(wanted.name, buffers.size());
    if (is_new) buffers.push_back(wanted);
    buffers[known->second].rows = std::max(buffers[known->second].rows, wanted.rows);
    if (!wanted.plane_scales.empty()) buffers[known->second].plane_scales = wanted.plane_scales;
    return known->second;
  }

  Launch launch(const std::string& name) {
    const StaticGraph& lowered = find_graph(graphs_, name);
    Launch step{name, lowered.binary};
    for (const StaticTensor& tensor : lowered.tensors) {
      if (tensor.role != Role::Input && tensor.role != Role::Output) continue;
      const int rows = tensor.rows / tensor.planes;
      (tensor.role == Role::Input ? step.inputs : step.outputs)
          .push_back({buffer({tensor.name, rows, tensor.columns, tensor.encoding}), rows});
    }
    return step;
  }

  void write_tables(const GraphInterface& interface, std::vector<Step>& steps) {
    std::set<BufferId> written;
    for (const Node& node : graph_.nodes) {
      if (const auto* rope = node.as<Rope>()) {
        const WriteRope step{rope->spec, buffer(interface.cos(*rope)), buffer(interface.sin(*rope))};
        if (written.insert(step.cos).second) steps.emplace_back(step);
      } else if (const auto* attention = node.as<Attention>(); attention != nullptr && !attention->causal) {
        for (const auto& [queries, keys, mask] : interface.query_tiles(*attention)) {
          if (mask && written.insert(buffer(*mask)).second)
            steps.emplace_back(WritePatchMask{attention->window, queries.first, keys.first, buffer(*mask)});
        }
      } else if (attention != nullptr) {
        const WriteMask step{attention->window, buffer(interface.mask(node))};
        if (written.insert(step.to).second) steps.emplace_back(step);
      }
    }
  }

  MixExperts mix(ValueId id, const GraphInterface& interface) {
    const Node& node = graph_.nodes[id];
    std::vector<Launch> experts(node.as<Experts>()->experts.size());
    for (int i = 0; i < std::ssize(experts); ++i) experts[i] = launch(expert_graph_name(node.layer, i));
    return {.node = id,
            .x = buffer(interface.value(node.inputs[0])),
            .logits = buffer(interface.value(node.inputs[1])),
            .onto = buffer(interface.value(stream_before_experts(graph_, id))),
            .to = buffer(interface.stream(node.layer)),
            .experts = experts};
  }

  Recur recur(ValueId id, const GraphInterface& interface) {
    const auto buffer_of = [&](ValueId value) { return buffer(interface.value(value)); };
    return {id, map_to_vector(graph_.nodes[id].inputs, buffer_of), buffer_of(id)};
  }

  void add_head(int rows) {
    const GraphInterface interface(graph_, {rows, 0});
    std::vector<Step>& steps = program_.heads.emplace_back(Schedule{rows}).steps;
    for (auto [id, end] = graph_.layer(graph_.layers()); id < end; ++id) {
      if (graph_.nodes[id].is<SelectRows>())
        steps.emplace_back(
            TakeRows{buffer(interface.value(graph_.nodes[id].inputs[0])), buffer(interface.wanted_rows(id))});
    }
    steps.emplace_back(launch(head_graph_name(rows)));
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) steps.emplace_back(ReadOutput{buffer(interface.output(i)), i});
  }

  void add_schedule(const ChunkShape& shape) {
    Schedule schedule{shape.rows, shape.past};
    const GraphInterface interface(graph_, shape);
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (graph_.nodes[id].inputs.empty()) schedule.steps.emplace_back(WriteValue{buffer(interface.value(id)), id});
    }
    write_tables(interface, schedule.steps);
    for (const GraphSpan& span : graph_spans(graph_, plan_)) {
      const ChunkShape serving = serving_shape(graph_, plan_.layout, span, shape);
      schedule.steps.emplace_back(launch(span_graph_name(graph_, plan_, serving, span)));
      if (graph_.nodes[span.end].is<Experts>()) schedule.steps.emplace_back(mix(span.end, interface));
      if (graph_.nodes[span.end].is<DeltaRule>()) schedule.steps.emplace_back(recur(span.end, interface));
    }
    program_.states.clear();
    for (const State& state : graph_.states) {
      std::vector<BufferId>& rings = program_.states.emplace_back();
      for (const StatePiece& piece : interface.state_pieces(state.writer)) {
        rings.push_back(buffer(piece.ring));
        if (state.kind == State::Kind::LastRows)
          schedule.steps.insert(schedule.steps.begin(), WriteLastRows{buffer(piece.ring), buffer(piece.past)});
        schedule.steps.emplace_back(AppendRows{buffer(piece.fresh), buffer(piece.ring)});
      }
    }
    program_.schedules.push_back(std::move(schedule));
  }

  const Graph& graph_;
  const Plan& plan_;
  const std::vector<StaticGraph>& graphs_;
  Program program_;
  std::map<std::string, BufferId> buffer_ids_;
};

}  // namespace

Program schedule(const Graph& graph, const Plan& plan, const std::vector<StaticGraph>& graphs) {
  return ProgramWriter(graph, plan, graphs).run();
}

}  // namespace hexlm
