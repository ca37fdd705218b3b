#include "graph/print.hpp"

#include <fmt/format.h>

#include <map>

#include "base/functional.hpp"
#include "base/strings.hpp"

namespace hexlm {

std::string format_graph(const Graph& graph, const std::function<std::string(ValueId)>& annotate) {
  std::string text;
  for (const auto& [name, width, is_optional] : graph.inputs)
    text += fmt::format("input {}{}{}\n", name, width > 0 ? fmt::format(" : {}", width) : "",
                        is_optional ? ", optional" : "");
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    std::vector operands = map_to_vector(node.inputs, [](ValueId input) { return fmt::format("%{}", input); });
    if (const auto* mixture = node.as<Experts>()) {
      operands.push_back(fmt::format("{} of {}", mixture->chosen, mixture->experts.size()));
    } else {
      for (const WeightId weight_id : weights_of(node.op)) {
        const Weight& weight = graph.weights[weight_id];
        operands.push_back(fmt::format("{}[{}, {}]", name_of(weight.format), weight.rows, weight.columns));
      }
    }
    text += fmt::format("%{} = {}({}) : {}", id, name_of(node.op), format_list(operands), node.width);
    if (node.is<Linear>() && node.as<Linear>()->activation_bits == 8) text += " in 8 bits,";
    if (!node.range.empty()) text += fmt::format(" in [{:.4g}, {:.4g}]", node.range.low, node.range.high);
    if (annotate) text += annotate(id);
    if (node.state != kNoState) {
      const State& state = graph.states[node.state];
      text +=
          fmt::format(", {} state {} ({}{})", state.writer == id ? "keeps" : "reads", node.state, name_of(state.kind),
                      state.reach == State::kAllRows || state.kind == State::Kind::Recurrent
                          ? ""
                          : fmt::format(", {} rows", state.reach));
    }
    text += fmt::format("  # {}\n", node.name);
  }
  for (const auto& [name, value, cap] : graph.outputs)
    text += fmt::format("output {} = %{}{}\n", name, value, cap > 0 ? fmt::format(", capped at {}", cap) : "");
  return text;
}

std::vector<std::string> names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  return map_to_vector(ids, [&](ValueId id) { return graph.nodes[id].name; });
}

std::vector<std::string> summarize_nodes(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> lines;
  std::map<std::pair<std::string, std::string>, std::vector<int>> layers;  // by what stands before and after the number
  for (const ValueId id : ids) {
    const Node& node = graph.nodes[id];
    const size_t dot = node.name.find(fmt::format(".{}.", node.layer));
    if (dot == std::string::npos) {
      lines.push_back(node.name);
    } else {
      layers[{node.name.substr(0, dot + 1), node.name.substr(node.name.find('.', dot + 1))}].push_back(node.layer);
    }
  }
  for (const auto& [around, numbers] : layers) {
    std::vector<std::string> runs;
    for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
      while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
      runs.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
    }
    lines.push_back(around.first + (numbers.size() == 1 ? runs[0] : "{" + join(runs, ", ") + "}") + around.second);
  }
  return lines;
}

}  // namespace hexlm
