#include "compiler/lower.hpp"

#include "compiler/lower_ops.hpp"

namespace hexlm {

std::string span_graph_name(const Graph& graph, const Plan& plan, const ChunkShape& shape, NodeSpan nodes) {
  const int layer = graph.nodes[nodes.first].layer;
  return fmt::format("{}{}_{}{}", plan.layout.kind_of(shape.rows), shape.length(), layer,
                     nodes.first == graph.layer(layer).first ? "" : fmt::format("_{}", nodes.first));
}

StaticGraph lower_span(const Graph& graph, const Plan& plan, const ChunkShape& shape, const GraphSpan& span,
                       LoweringPass last) {
  StaticGraph lowered{span_graph_name(graph, plan, shape, span), span.binary};
  lower_nodes(graph, span, GraphInterface(graph, shape), lowered);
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
    for (const GraphSpan& span : graph_spans(graph, plan)) {
      if (serving_shape(graph, plan.layout, span, shape) == shape)
        graphs.push_back(lower_span(graph, plan, shape, span, last));
      const Node& next = graph.nodes[span.end];
      if (!next.is<Experts>() || shape != plan.layout.shapes.front()) continue;  // all shapes share an expert's graph
      for (int i = 0; i < std::ssize(next.as<Experts>()->experts); ++i) {
        graphs.push_back({.name = expert_graph_name(next.layer, i),
                          .binary = span.binary,
                          .vtcm_megabytes = Plan::kExpertVtcmMegabytes});
        lower_expert(graph, span.end, i, GraphInterface(graph, {Plan::kExpertRows, 0}), graphs.back());
        rewrite(graphs.back(), graph, plan, /*is_for_decode=*/false, last);
      }
    }
  }
  for (const int rows : plan.layout.head_rows()) {
    graphs.push_back({head_graph_name(rows), static_cast<int>(plan.shards.size()) - 1});
    lower_head(graph, GraphInterface(graph, {rows, 0}), graphs.back());
    rewrite(graphs.back(), graph, plan, /*is_for_decode=*/false, last);
  }
  std::ranges::stable_sort(graphs, {}, &StaticGraph::binary);
  return {last == LoweringPass::Schedule ? schedule(graph, plan, graphs) : Program(), std::move(graphs)};
}

}  // namespace hexlm
