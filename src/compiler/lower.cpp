#include "compiler/lower.hpp"

#include "compiler/lower_ops.hpp"

namespace hexlm {

StaticGraph lower_span(const Graph& graph, const Plan& plan, const ChunkShape& shape, const LayerSpan& layers,
                       LoweringPass last) {
  StaticGraph lowered{layers_graph_name(plan, shape, layers), layers.binary};
  lower_layers(graph, layers.first, layers.end, GraphInterface(graph, shape), lowered);
  rewrite(lowered, graph, plan, graph.has_states() && !plan.layout.is_prefill(shape), last);
  return lowered;
}

Lowered lower(const Graph& graph, const Plan& plan, LoweringPass last) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.range.empty()) throw Error("{} has no calibrated range, which the NPU needs", node.name);
    if (node.range.peak() > kFp16Encoding.range().high && value_encoding(graph.nodes, id).is_fp16) {
      throw Error("{} reaches {:.0f}, which is more than the NPU's 16-bit floats hold", node.name, node.range.peak())
          .with_hint("run the model on the CPU: `hexlm quantize` writes its package.");
    }
  }
  std::vector<StaticGraph> graphs;
  for (const ChunkShape& shape : plan.layout.shapes) {
    for (const LayerSpan& layers : graph_spans(graph, plan)) {
      graphs.push_back(lower_span(graph, plan, shape, layers, last));
      const std::optional<ValueId> experts = experts_in(graph, layers.end - 1);
      if (!experts || shape != plan.layout.shapes.front()) continue;  // all shapes share an expert's graph
      for (int i = 0; i < std::ssize(graph.nodes[*experts].as<Experts>()->experts); ++i) {
        graphs.push_back({.name = expert_graph_name(layers.end - 1, i),
                          .binary = layers.binary,
                          .vtcm_megabytes = Plan::kExpertVtcmMegabytes});
        lower_expert(graph, *experts, i, GraphInterface(graph, {Plan::kExpertRows, 0}), graphs.back());
        rewrite(graphs.back(), graph, plan, /*is_for_decode=*/false, last);
      }
    }
  }
  for (const int rows : plan.layout.head_rows()) {
    graphs.push_back({head_graph_name(rows), static_cast<int>(plan.shards.size()) - 1});
    lower_layers(graph, graph.layers(), graph.layers() + 1, GraphInterface(graph, {rows, 0}), graphs.back());
    rewrite(graphs.back(), graph, plan, /*is_for_decode=*/false, last);
  }
  std::ranges::stable_sort(graphs, {}, &StaticGraph::binary);
  return {last == LoweringPass::Schedule ? schedule(graph, plan, graphs) : Program(), std::move(graphs)};
}

}  // namespace hexlm
