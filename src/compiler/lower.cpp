#include "compiler/lower.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "compiler/lower_ops.hpp"

namespace hexlm {
namespace {

/// Makes the inner tensor of each MLP an output, so that the layer check compares it and starts anew from it.
///
/// Its range is set by a few huge values, while the MLPs of a token that attention parks on, mostly the first, are
/// nearly silent. That row has only a few steps. The HTP rounds some of them the other way, which is harmless, but
/// behind the down projection it would look like a fault. The output costs next to nothing in graphs of few rows,
/// where the probes begin. The others get it only where verification asks for it.
void expose_inner_tensors(const Graph& graph, const Plan& plan, bool has_few_rows, StaticGraph& lowered) {
  const auto reads_gated = [&](const Origin& linear) {
    return graph.nodes[graph.nodes[linear.value].inputs[0]].is<Gated>();
  };
  for (const StaticNode& node : lowered.nodes) {
    if (node.op != HtpOp::Conv) continue;
    const Origin& origin = lowered.origins[node.origin];
    StaticTensor& input = lowered.tensors[node.inputs[0]];
    if (input.role != Role::Internal) continue;
    if (!plan.exposed_inputs.contains(node.weight) && !(has_few_rows && reads_gated(origin))) continue;
    input.role = Role::Output;
    input.name = fmt::format("inner_{}_{}", node.layer, origin.value);
  }
}

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Plan& plan) : graph_(graph), plan_(plan) {}

  Lowered run() && {
    program().context = plan_.layout.context;
    program().binaries = static_cast<int>(plan_.shards.size());
    declare_states();
    for (const ChunkShape& shape : plan_.layout.shapes) add_schedule(shape);
    for (const int rows : plan_.layout.head_rows()) add_head(rows);
    std::ranges::stable_sort(lowered_.graphs, {}, &StaticGraph::context);
    return std::move(lowered_);
  }

 private:
  Program& program() { return lowered_.program; }

  /// The buffer of that name, made long enough.
  BufferId buffer(const ProgramBuffer& wanted) {
    std::vector<ProgramBuffer>& buffers = program().buffers;
    const auto [known, is_new] = buffer_ids_.try_emplace(wanted.name, buffers.size());
    if (is_new) buffers.push_back(wanted);
    buffers[known->second].rows = std::max(buffers[known->second].rows, wanted.rows);
    return known->second;
  }

  void declare_states() {
    const GraphInterface interface(graph_, plan_.layout.shapes.front());
    for (const State& state : graph_.states) {
      std::vector<BufferId>& rings = program().states.emplace_back();
      for (const StatePiece& piece : interface.state_pieces(state.writer)) rings.push_back(buffer(piece.ring));
    }
  }

  Launch launch(StaticGraph graph, int context) {
    StaticGraph& lowered = lowered_.graphs.emplace_back(std::move(graph));
    lowered.context = context;
    for (StaticNode& node : lowered.nodes) node.as_int8 = plan_.as_int8.contains(node.weight);
    Launch step{lowered.name, context};
    for (const StaticTensor& tensor : lowered.tensors) {
      if (tensor.role != Role::Input && tensor.role != Role::Output) continue;
      (tensor.role == Role::Input ? step.inputs : step.outputs)
          .push_back({buffer({tensor.name, tensor.rows, tensor.columns, tensor.encoding}), tensor.rows});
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

  /// All shapes share an expert's graph.
  MixExperts mix(ValueId id, const GraphInterface& interface, int context) {
    const Node& node = graph_.nodes[id];
    std::vector<Launch>& experts = expert_launches_[id];
    const GraphInterface routed(graph_, {Plan::kExpertRows, 0});
    for (int expert = static_cast<int>(experts.size()); expert < graph_.nodes[node.inputs[1]].width; ++expert) {
      StaticGraph lowered{.name = expert_graph_name(node.layer, expert), .vtcm_megabytes = Plan::kExpertVtcmMegabytes};
      lower_expert(graph_, id, expert, routed, lowered);
      expose_inner_tensors(graph_, plan_, /*has_few_rows=*/false, lowered);
      experts.push_back(launch(std::move(lowered), context));
    }
    return {.node = id,
            .x = buffer(interface.value(node.inputs[0])),
            .logits = buffer(interface.value(node.inputs[1])),
            .onto = buffer(interface.value(stream_before_experts(graph_, id))),
            .to = buffer(interface.stream(node.layer)),
            .experts = experts};
  }

  void add_head(int rows) {
    const GraphInterface interface(graph_, {rows, 0});
    StaticGraph head{fmt::format("head{}", rows)};
    lower_layers(graph_, graph_.layers(), graph_.layers() + 1, interface, head);
    expose_inner_tensors(graph_, plan_, /*has_few_rows=*/false, head);
    std::vector<Step>& steps = program().heads.emplace_back(Schedule{rows}).steps;
    for (auto [id, end] = graph_.layer(graph_.layers()); id < end; ++id) {
      if (graph_.nodes[id].is<SelectRows>())
        steps.emplace_back(
            TakeRows{buffer(interface.value(graph_.nodes[id].inputs[0])), buffer(interface.wanted_rows(id))});
    }
    steps.emplace_back(launch(std::move(head), program().binaries - 1));
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) steps.emplace_back(ReadOutput{buffer(interface.output(i)), i});
  }

  void add_schedule(const ChunkShape& shape) {
    Schedule schedule{shape.rows, shape.past};
    const GraphInterface interface(graph_, shape);
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (graph_.nodes[id].inputs.empty()) schedule.steps.emplace_back(WriteValue{buffer(interface.value(id)), id});
    }
    write_tables(interface, schedule.steps);
    for (int first = 0, context = 0; first < graph_.layers();) {
      if (first == plan_.shards[context].end) ++context;
      const int end = end_of_graph(graph_, plan_.shards[context], first);
      schedule.steps.emplace_back(launch(lower_part(graph_, plan_, shape, first, end), context));
      if (const auto experts = experts_in(graph_, end - 1))
        schedule.steps.emplace_back(mix(*experts, interface, context));
      first = end;
    }
    for (const State& state : graph_.states) {
      for (const StatePiece& piece : interface.state_pieces(state.writer)) {
        if (state.kind == State::Kind::LastRows)
          schedule.steps.insert(schedule.steps.begin(), WriteLastRows{buffer(piece.ring), buffer(piece.past)});
        schedule.steps.emplace_back(AppendRows{buffer(piece.fresh), buffer(piece.ring)});
      }
    }
    program().schedules.push_back(std::move(schedule));
  }

  const Graph& graph_;
  const Plan& plan_;
  Lowered lowered_;
  std::map<std::string, BufferId> buffer_ids_;
  std::map<ValueId, std::vector<Launch>> expert_launches_;
};

}  // namespace

StaticGraph lower_part(const Graph& graph, const Plan& plan, const ChunkShape& shape, int first, int end) {
  StaticGraph lowered{.name = fmt::format("{}{}_{}", plan.layout.kind_of(shape.rows), shape.length(), first)};
  lower_layers(graph, first, end, GraphInterface(graph, shape), lowered);
  expose_inner_tensors(graph, plan, graph.has_states() && !plan.layout.is_prefill(shape), lowered);
  return lowered;
}

std::string expert_graph_name(int layer, int expert) { return fmt::format("expert_{}_{}", layer, expert); }

Lowered lower(const Graph& graph, const Plan& plan) {
  for (const Node& node : graph.nodes) {
    if (node.range.empty()) throw Error("{} has no calibrated range, which the NPU needs", node.name);
  }
  return ProgramWriter(graph, plan).run();
}

}  // namespace hexlm
