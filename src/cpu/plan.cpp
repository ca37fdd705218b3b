#include "cpu/plan.hpp"

#include "cpu/linear.hpp"

namespace hexlm::cpu {
namespace {

void mark_all_rows(const Graph& graph, Plan& plan) {
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    plan.values[id].all_rows |= node.is<EmbedPatches>() || node.is<DeltaRule>();
    for (int i = 0; i < std::ssize(node.inputs); ++i)
      plan.values[node.inputs[i]].all_rows |= needs_all_rows(node, i) || plan.values[id].all_rows;
  }
}

void mark_quantized(const Graph& graph, Plan& plan) {
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty()) continue;
    for (const WeightId id : weights_of(node.op)) {
      if (is_quantized(graph.weights[id])) plan.values[node.inputs[0]].quantized = true;
    }
  }
}

/// The linear nodes from `first` on that have its input and its rows.
Stage gather_linears(const Graph& graph, const Plan& plan, ValueId first) {
  Stage stage = {Stage::Kind::Linears, {}};
  for (ValueId id = first; id < graph.size() && graph.nodes[id].layer == graph.nodes[first].layer; ++id) {
    if (graph.nodes[id].is<Linear>() && graph.nodes[id].inputs == graph.nodes[first].inputs &&
        plan.values[id].all_rows == plan.values[first].all_rows) {
      stage.steps.push_back({id});
    }
  }
  return stage;
}

void order_stages(const Graph& graph, Plan& plan) {
  std::vector<Stage>& stages = plan.stages;
  const auto add_row_step = [&](Stage::Step step) {
    if (stages.empty() || stages.back().kind != Stage::Kind::Rows) stages.push_back({Stage::Kind::Rows, {}});
    stages.back().steps.push_back(step);
  };
  std::vector<bool> gathered(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (traits_of(node.op).is_light) {
      add_row_step({id});
    } else if (!node.is<Linear>()) {
      stages.push_back({Stage::Kind::Single, {{id}}});
    } else if (!gathered[id]) {
      stages.push_back(gather_linears(graph, plan, id));
      for (const Stage::Step& step : stages.back().steps) gathered[step.value] = true;
    }
    if (plan.values[id].quantized) add_row_step({id, true});
  }
}

/// Hands out places, and hands them out again once their last reader's stage is over: not sooner, since the rows of
/// a stage run in any order. Layers repeat their sizes, so it is enough to reuse places of the very same size.
class Arena {
 public:
  size_t take(size_t bytes, int stage, int last_stage) {
    for (Place& place : places_) {
      if (place.bytes != bytes || place.last_stage >= stage) continue;
      place.last_stage = last_stage;
      return place.start;
    }
    places_.push_back({size_, bytes, last_stage});
    size_ += round_up(bytes, kAlignment);
    return places_.back().start;
  }

  size_t size() const { return size_; }

 private:
  struct Place {
    size_t start;
    size_t bytes;
    int last_stage;
  };

  std::vector<Place> places_;
  size_t size_ = 0;
};

void place_values(const Graph& graph, Plan& plan) {
  std::vector<int> last_stage(graph.size());
  for (int stage = 0; stage < std::ssize(plan.stages); ++stage) {
    for (const Stage::Step& step : plan.stages[stage].steps) {
      last_stage[step.value] = stage;
      if (step.quantizes) continue;
      for (const ValueId input : graph.nodes[step.value].inputs) last_stage[input] = stage;
    }
  }
  Arena arena;
  for (int stage = 0; stage < std::ssize(plan.stages); ++stage) {
    for (const auto [id, quantizes] : plan.stages[stage].steps) {
      const int width = graph.nodes[id].width;
      if (quantizes) {
        plan.values[id].groups = arena.take(groups_in(width) * sizeof(InputGroup), stage, last_stage[id]);
      } else if (plan.values[id].output < 0) {
        plan.values[id].floats = arena.take(stride_for(width) * sizeof(float), stage, last_stage[id]);
      }
    }
  }
  plan.row_bytes = arena.size();
}

}  // namespace

bool needs_all_rows(const Node& node, int operand) {
  if (const auto* select = node.as<SelectRows>()) return select->merged > 1;
  return !traits_of(node.op).row_by_row && operand >= traits_of(node.op).local_operands;
}

Plan make_plan(const Graph& graph, bool quantize) {
  Plan plan = {.values = std::vector<ValuePlan>(graph.size())};
  for (int i = 0; i < std::ssize(graph.outputs); ++i) plan.values[graph.outputs[i].value].output = i;
  mark_all_rows(graph, plan);
  if (quantize) mark_quantized(graph, plan);
  order_stages(graph, plan);
  place_values(graph, plan);
  return plan;
}

}  // namespace hexlm::cpu
