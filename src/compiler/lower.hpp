#pragma once

#include "compiler/limits.hpp"
#include "compiler/plan.hpp"
#include "graph/graph.hpp"
#include "npu/program.hpp"
#include "npu/soc.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// In their order. `Select` picks each op's HTP ops, `Schedule` writes the host's program, and those between them are
/// the rewrites of compiler/rewrites.cpp.
enum class LoweringPass { Select, FloorGelu, PadInputs, Expose, Int8, Schedule };
inline const Choices<LoweringPass> kLoweringPasses = {"the pass",
                                                      {{"select", LoweringPass::Select},
                                                       {"floor-gelu", LoweringPass::FloorGelu},
                                                       {"pad-inputs", LoweringPass::PadInputs},
                                                       {"expose", LoweringPass::Expose},
                                                       {"int8", LoweringPass::Int8},
                                                       {"schedule", LoweringPass::Schedule}}};

struct Lowered {
  Program program;                  // its schedules stand in the order of the layout's shapes
  std::vector<StaticGraph> graphs;  // in the order of their binaries
};

/// Turns a quantized and calibrated graph into static ones: in each shard one for each shape of the layout, and one for
/// each expert; and those of the head.
Lowered lower(const Graph& graph, const Plan& plan, LoweringPass last = LoweringPass::Schedule);

/// Only the graph of one shape for these nodes.
StaticGraph lower_span(const Graph& graph, const Plan& plan, const ChunkShape& shape, const GraphSpan& span,
                       LoweringPass last = LoweringPass::Schedule);

/// The rewrites up to `last`. A graph that checks guesses counts as one for decode.
void rewrite(StaticGraph& lowered, const Graph& graph, const Plan& plan, bool is_for_decode, LoweringPass last);

Program schedule(const Graph& graph, const Plan& plan, const std::vector<StaticGraph>& graphs);

/// By its first layer; and by its first node, if it begins within that.
std::string span_graph_name(const Graph& graph, const Plan& plan, const ChunkShape& shape, NodeSpan nodes);
inline std::string expert_graph_name(int layer, int expert) { return fmt::format("expert_{}_{}", layer, expert); }
inline std::string head_graph_name(int rows) { return fmt::format("head{}", rows); }

/// Throws if the model has an op that this SoC lacks. The graph needs no data.
void check_ops(const Graph& graph, const Soc& soc);

/// Throws, naming the layer and the rule, for whatever the HTP refuses, crashes on, or silently gets wrong.
/// The formats rule out more: a Weight cannot have another block size, block count, layout or range of integers.
void check_rules(const std::vector<StaticGraph>& graphs, const std::vector<Weight>& weights, const Soc& soc,
                 bool share_weights);

/// `format_graph`, with the encoding on the NPU of each calibrated value and of each KV head.
std::string format_with_encodings(const Graph& graph);

/// One line for each node of each static graph, and one for each step of the program.
std::string format_lowered(const Lowered& lowered, const std::vector<Weight>& weights);

}  // namespace hexlm
