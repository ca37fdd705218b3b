#include "verify/report/estimate.hpp"

#include <nlohmann/json.hpp>

#include "base/strings.hpp"

namespace hexlm {
namespace {

struct CostSum {
  const Graph& graph;
  const Program& program;
  const Costs& costs;

  Cost of(const Schedule& schedule, int rows) const {
    Cost total;
    for (const Step& step : schedule.steps) {
      if (const auto* launch = std::get_if<Launch>(&step)) total.add(costs.at(launch->graph));
      const auto* mixture = std::get_if<MixExperts>(&step);
      if (mixture == nullptr) continue;
      const int routes = rows * graph.nodes[mixture->node].as<Experts>()->chosen;
      const int active = std::min<int>(routes, mixture->experts.size());
      for (const Launch& expert : std::span(mixture->experts).first(active)) {
        total.add(costs.at(expert.graph), ceil_div(routes, active * expert.inputs[0].rows));
      }
    }
    return total;
  }

  Cost of_batch(int past, int rows, int output_rows) const {
    Cost total = of(program.head_for(output_rows), output_rows);
    for (const int end = past + rows; past < end;) {
      const Schedule& schedule = program.schedule_for(past, end - past, program.context);
      total.add(of(schedule, std::min(schedule.rows, end - past)));
      past += schedule.rows;
    }
    return total;
  }
};

Estimate estimate_stateless(const CostSum& sum) {
  Estimate estimate;
  const Schedule& head = sum.program.heads.front();
  for (const Schedule& schedule : sum.program.schedules) {
    Cost cost = sum.of(schedule, schedule.rows);
    cost.add(sum.of(head, head.rows), ceil_div(schedule.rows / sum.graph.merged_rows(), head.rows));
    estimate.shapes.insert(estimate.shapes.begin(), {"tower", {schedule.rows}, cost, 1});
  }
  return estimate;
}

}  // namespace

void Cost::add(const Cost& other, int64_t times) {
  cycles += times * other.cycles;
  read_bytes += times * other.read_bytes;
  spilled_bytes += times * other.spilled_bytes;
  launches += times * other.launches;
}

Estimate sum_costs(const Graph& graph, const Layout& layout, const Program& program, const Costs& costs) {
  const CostSum sum{graph, program, costs};
  if (!graph.has_states()) return estimate_stateless(sum);
  Estimate estimate{.prompt_tokens = std::min(Estimate::kPromptTokens, program.context),
                    .depth = std::min(Estimate::kDecodeDepth, program.context - std::max(1, layout.draft))};
  estimate.prompt = sum.of_batch(0, estimate.prompt_tokens, 1);
  estimate.decode = sum.of_batch(estimate.depth, 1, 1);
  if (program.heads.size() > 1) estimate.draft = sum.of_batch(estimate.depth, layout.draft, layout.draft);
  const std::vector<ValueId> attentions = graph.attention_nodes();
  for (size_t i = 0; i < layout.shapes.size(); ++i) {
    const ChunkShape& shape = layout.shapes[i];
    estimate.shapes.push_back(
        {std::string(layout.kind_of(shape.rows)), shape, sum.of(program.schedules[i], shape.rows),
         attentions.empty() ? 0 : shape.heads_at_once(*graph.nodes[attentions[0]].as<Attention>())});
  }
  std::ranges::sort(estimate.shapes, {},
                    [](const ShapeCost& entry) { return std::pair(entry.shape.length(), entry.shape.past); });
  for (const Schedule& head : program.heads) estimate.shapes.push_back({"head", {head.rows}, sum.of(head, head.rows)});
  return estimate;
}

Json estimate_json(const Estimate& estimate) {
  const auto if_estimated = [&](const Json& value) { return estimate.cycles_soc.empty() ? Json() : value; };
  const auto describe = [](const ChunkShape& shape) {
    return Json{{"rows", shape.rows}, {"context", shape.length()}, {"attention", name_of(shape.attention)}};
  };
  const int prompt = std::max(1, estimate.prompt_tokens);
  Json json = {{"cycles_soc", if_estimated(estimate.cycles_soc)},
               {"prompt_tokens", estimate.prompt_tokens},
               {"prefill_cycles_per_token", if_estimated(estimate.prompt.cycles / prompt)},
               {"prefill_launches_per_token", static_cast<double>(estimate.prompt.launches) / prompt},
               {"prefill_read_bytes", estimate.prompt.read_bytes},
               {"prefill_spilled_bytes", estimate.prompt.spilled_bytes},
               {"depth", estimate.depth},
               {"decode_cycles_per_token", if_estimated(estimate.decode.cycles)},
               {"decode_launches_per_token", estimate.decode.launches},
               {"decode_read_bytes", estimate.decode.read_bytes},
               {"draft_cycles", if_estimated(estimate.draft ? Json(estimate.draft->cycles) : Json())},
               {"shapes", Json::array()},
               {"trials", Json::array()}};
  for (const auto& [kind, shape, cost, heads_at_once] : estimate.shapes) {
    Json& entry = json["shapes"].emplace_back(kind == "head" ? Json{{"rows", shape.rows}} : describe(shape));
    entry.update({{"kind", kind},
                  {"heads_at_once", heads_at_once},
                  {"cycles", if_estimated(cost.cycles)},
                  {"read_bytes", cost.read_bytes},
                  {"spilled_bytes", cost.spilled_bytes},
                  {"launches", cost.launches}});
  }
  for (const Trial& trial : estimate.trials) {
    json["trials"]
        .emplace_back(describe(trial.shape))
        .update({{"cycles", trial.cycles},
                 {"spilled_share", trial.spilled_share ? Json(*trial.spilled_share) : Json()},
                 {"chosen", trial.chosen}});
  }
  if (estimate.prompt_tokens == 0 && !estimate.shapes.empty())
    return {{"cycles_soc", json["cycles_soc"]}, {"shapes", json["shapes"]}};
  return json;
}

std::vector<std::vector<std::string>> estimate_table(const Estimate& estimate) {
  std::vector<std::vector<std::string>> rows = {
      {"graphs", "rows", "context", "heads at once", "launches", "cycles", "read", "spilled"}};
  for (const auto& [kind, shape, cost, heads_at_once] : estimate.shapes) {
    const bool attends = kind != "head";
    rows.push_back({kind, std::to_string(shape.rows), attends ? std::to_string(shape.length()) : "",
                    attends ? std::to_string(heads_at_once) : "", std::to_string(cost.launches),
                    estimate.cycles_soc.empty() ? "" : std::to_string(cost.cycles), format_bytes(cost.read_bytes),
                    format_bytes(cost.spilled_bytes)});
  }
  return rows;
}

}  // namespace hexlm
