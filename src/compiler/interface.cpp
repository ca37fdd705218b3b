#include "compiler/interface.hpp"

#include <fmt/format.h>

#include "compiler/writer.hpp"

namespace hexlm {

Encoding score_encoding(const Attention& op, int head) {
  constexpr float kSilence = 24;  // e^-24 times 32,768 masked rows is a tenth of a probability's step
  const Range& top = op.top_scores[head];
  const float margin = (kHeadroom - 1) * std::max(top.peak(), top.high - top.low);
  return Encoding::covering({(top.low - margin - kSilence) / op.scale, (top.high + margin) / op.scale});
}

GraphInterface::GraphInterface(const Graph& graph, ChunkShape shape) : graph_(graph), shape_(shape) {
  for (const ValueId id : graph.attention_nodes()) {
    const Attention& op = *graph.nodes[id].as<Attention>();
    for (int head = 0; head < op.heads; ++head) {
      const Range scores = score_encoding(op, head).range();
      mask_depth_ = std::max(mask_depth_, scores.high - scores.low);
    }
  }
}

ProgramBuffer GraphInterface::stream(int layer) const {
  const Node& last = graph_.nodes[graph_.layer(layer).end - 1];
  return {layer < 0 ? "embeddings" : fmt::format("stream_{}", layer), shape_.rows, last.width,
          activation_encoding(last.range)};
}

ProgramBuffer GraphInterface::wanted_row() const {
  return {"wanted_row", 1, graph_.hidden_size(), stream(graph_.layers() - 1).encoding};
}

ProgramBuffer GraphInterface::logits() const {
  return {"logits", 1, graph_.vocabulary(), activation_encoding(graph_.nodes.back().range)};
}

ProgramBuffer GraphInterface::rope_table(std::string_view function, const Rope& op) const {
  const RopeSpec& spec = graph_.ropes[op.spec];
  return {fmt::format("{}_{}_{}", function, op.spec, op.head_dim), shape_.rows, op.head_dim,
          Encoding::symmetric(std::max({1.0F, spec.magnitude, spec.long_magnitude}))};
}

ProgramBuffer GraphInterface::mask(const Attention& op) const {
  const int keys = shape_.past + shape_.rows;
  return {fmt::format("mask_{}x{}_{}", shape_.rows, keys, op.window), shape_.rows, keys,
          Encoding::covering({-mask_depth_, 0})};
}

ProgramBuffer GraphInterface::cached(ValueId attention, KvSide side, int head) const {
  const Node& node = graph_.nodes[attention];
  const Attention& op = *node.as<Attention>();
  const bool keys = side == KvSide::Keys;
  // The HTP multiplies only by symmetric 8-bit operands.
  return {fmt::format("{}_{}_{}", keys ? "keys" : "values", node.layer, head), shape_.past, op.head_dim,
          Encoding::symmetric((keys ? op.keys : op.values)[head].peak(), 8)};
}

ProgramBuffer GraphInterface::fresh(ValueId attention, KvSide side, int head) const {
  ProgramBuffer buffer = cached(attention, side, head);
  buffer.name.insert(0, "new_");
  buffer.rows = shape_.rows;
  return buffer;
}

}  // namespace hexlm
