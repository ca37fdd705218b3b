#include "compiler/plan.hpp"

#include "compiler/limits.hpp"

namespace hexlm {

namespace {

/// The outputs are a chunk's rows of each state, both sides of each sum, what the host takes and gives, and the head's.
int64_t predict_buffers(const Graph& graph, int layer, const Layout& layout) {
  constexpr int64_t kValueBytes = 2;
  int64_t bytes = layer == graph.layers() ? kValueBytes * layout.head_rows().back() * graph.output_width() : 0;
  for (const State& state : graph.states) {
    const Node& writer = graph.nodes[state.writer];
    if (writer.layer != layer) continue;
    const int64_t row_bytes = writer.runs_on_host()
                                  ? kValueBytes * (graph.nodes[writer.inputs[0]].width + 2 * writer.width)
                                  : state_bytes(state, 1);
    bytes += state_bytes(state, layout.context) + layout.chunk() * row_bytes;
  }
  const int64_t sum_rows = graph.has_states() ? 2 * layout.chunk() : layout.context;  // a tower gives only the sum
  for (auto [id, end] = graph.layer(layer); id < end; ++id)
    bytes +=
        graph.nodes[id].is<Add>() && !graph.nodes[id].of_adapters ? kValueBytes * sum_rows * graph.nodes[id].width : 0;
  return bytes;
}

}  // namespace

int64_t state_bytes(const State& state, int length) {
  if (state.kind == State::Kind::LastRows) return int64_t{2} * state.width * state.reach;
  if (state.kind == State::Kind::Recurrent) return int64_t{2 * sizeof(float)} * state.width;  // before and after
  return int64_t{state.width} * state.ring_rows(length, State::kSpareRows);
}

LayerSizes predict_sizes(const Graph& graph, int layer, const Plan& plan, double int8_budget) {
  constexpr double kChannelBytes = 14;
  // These three are paid again by each graph.
  constexpr double kOpBytesOfWeight = 0.003;
  constexpr double kOpBytesOfHead = 8600;
  constexpr double kCompilerBytesOfWeight = 2.6;
  // And these for each of a tower's patches, in each graph.
  constexpr double kOpBytesOfValue = 0.01;
  constexpr double kCompilerBytesOfValue = 12;
  double patches = 0;
  for (const ChunkShape& shape : plan.layout.shapes)
    patches += !graph.has_states() && layer < graph.layers() ? shape.rows : 0;
  const auto graphs =
      static_cast<double>(layer == graph.layers() ? plan.layout.head_rows().size() : plan.layout.shapes.size());
  double binary = 0;
  double compiler = 0;
  for (auto [id, end] = graph.layer(layer); id < end; ++id) {
    const Node& node = graph.nodes[id];
    binary += patches * node.width * kOpBytesOfValue;
    compiler += patches * node.width * kCompilerBytesOfValue;
    const double copies = node.is<Experts>() ? 1 : graphs;
    if (const auto* attention = node.as<Attention>()) binary += graphs * attention->heads * kOpBytesOfHead;
    for (const WeightId weight_id : weights_of(node.op)) {
      const Weight& weight = graph.weights[weight_id];
      if (weight.rows == 1 || node.runs_on_host()) continue;
      const double count = double(weight.rows) * round_up(weight.columns, kConvInputMultiple);
      const int block = block_of(weight.format);
      const double bytes =
          count * (block == 0 ? 1 : (0.5 + 1.0 / block) * (1 + int8_budget)) + weight.rows * kChannelBytes;
      binary += bytes * (plan.share_weights ? 1 : copies) + copies * count * kOpBytesOfWeight;
      compiler += copies * count * kCompilerBytesOfWeight;
    }
  }
  return {static_cast<int64_t>(binary), static_cast<int64_t>(compiler), predict_buffers(graph, layer, plan.layout)};
}

}  // namespace hexlm
