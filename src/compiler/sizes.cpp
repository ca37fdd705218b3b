#include "compiler/plan.hpp"

#include "compiler/limits.hpp"

namespace hexlm {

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
      if (weight.rows == 1) continue;
      const double count = double(weight.rows) * round_up(weight.columns, kConvInputMultiple);
      const int block = block_of(weight.format);
      const double bytes =
          count * (block == 0 ? 1 : (0.5 + 1.0 / block) * (1 + int8_budget)) + weight.rows * kChannelBytes;
      binary += bytes * (plan.share_weights ? 1 : copies) + copies * count * kOpBytesOfWeight;
      compiler += copies * count * kCompilerBytesOfWeight;
    }
  }
  return {static_cast<int64_t>(binary), static_cast<int64_t>(compiler)};
}

}  // namespace hexlm
