#include "compiler/interface.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "compiler/limits.hpp"
#include "compiler/writer.hpp"

namespace hexlm {

namespace {

Range hull(std::span<const Range> ranges) {
  return {std::ranges::min(ranges, {}, &Range::low).low, std::ranges::max(ranges, {}, &Range::high).high};
}

}  // namespace

Encoding score_encoding(const Attention& op, int first_head, int count) {
  constexpr float kSilence = 24;  // e^-24 times 32,768 masked rows is a tenth of a probability's step
  const Range top = hull(std::span(op.top_scores).subspan(first_head, count));
  const float margin = (kHeadroom - 1) * std::max(top.peak(), top.high - top.low);
  return Encoding::covering({(top.low - margin - kSilence) / op.scale, (top.high + margin) / op.scale});
}

float excess(const ProgramBuffer& buffer, int plane) {
  return kExcessEncoding.snap(buffer.encoding.scale / buffer.encoding_of(plane).scale / kExcessEncoding.scale) *
         kExcessEncoding.scale;
}

GraphInterface::GraphInterface(const Graph& graph, ChunkShape shape) : graph_(graph), shape_(shape) {
  for (const ValueId id : graph.attention_nodes()) {
    const Attention& op = *graph.nodes[id].as<Attention>();
    const int at_once = shape.heads_at_once(op);
    for (int head = 0; head < op.heads; head += at_once) {
      const Range scores = score_encoding(op, head, std::min(at_once, op.heads - head)).range();
      mask_depth_ = std::max(mask_depth_, scores.high - scores.low);
    }
  }
}

std::string value_name(const Graph& graph, ValueId id) {
  const int layer = graph.nodes[id].layer;
  if (id == 0) return std::string(kEmbeddingsName);
  return graph.layer(layer).end == id + 1 ? stream_name(layer) : fmt::format("value_{}", id);
}

ProgramBuffer GraphInterface::value(ValueId id) const {
  return {value_name(graph_, id), shape_.rows, graph_.nodes[id].width, value_encoding(graph_.nodes, id)};
}

ProgramBuffer GraphInterface::wanted_rows(ValueId select) const {
  const ValueId stream = graph_.nodes[select].inputs[0];
  const int layer = graph_.nodes[stream].layer;
  return {fmt::format("{}{}", kWantedRowsName, layer + 1 == graph_.layers() ? "" : fmt::format("_{}", stream)),
          shape_.rows, graph_.nodes[select].width, value(stream).encoding};
}

ProgramBuffer GraphInterface::output(size_t index) const {
  ProgramBuffer buffer = value(graph_.outputs[index].value);
  buffer.name = output_name(index);
  return buffer;
}

ProgramBuffer GraphInterface::expert_input(ValueId experts) const {
  ProgramBuffer buffer = value(graph_.nodes[experts].inputs[0]);
  buffer.name = fmt::format("routed_{}", experts);
  return buffer;
}

ProgramBuffer GraphInterface::expert_output(ValueId experts) const {
  const Node& node = graph_.nodes[experts];
  return {fmt::format("expert_{}", experts), shape_.rows, node.width,
          activation_encoding(node.as<Experts>()->inner.back())};
}

ProgramBuffer GraphInterface::rope_table(std::string_view function, const Rope& op) const {
  const RopeSpec& spec = graph_.ropes[op.spec];
  return {fmt::format("{}_{}_{}", function, op.spec, op.head_dim), shape_.rows, op.head_dim,
          Encoding::symmetric(std::max({1.0F, spec.magnitude, spec.long_magnitude}))};
}

ProgramBuffer GraphInterface::mask(const Node& attention) const {
  const Attention& op = *attention.as<Attention>();
  const int keys = graph_.states[attention.state].ring_rows(shape_.cached_rows(), State::kSpareRows) + shape_.rows;
  return {fmt::format("mask_{}x{}_{}", shape_.rows, keys, op.window), shape_.rows, keys,
          Encoding::covering({-mask_depth_, 0})};
}

std::vector<QueryTile> GraphInterface::query_tiles(const Attention& op) const {
  constexpr int kWindowedRows = 128;  // with more, most scores would be masked
  const int rows = shape_.rows;
  const int reach = op.window == 0 ? rows : op.window;
  const int fitting =
      static_cast<int>(std::bit_floor<unsigned>(kMaskElements / std::min(rows, kWindowedRows + 2 * reach)));
  const int each = op.window == 0 ? fitting : std::min(fitting, kWindowedRows);
  const Encoding encoding = Encoding::covering({-mask_depth_, 0});
  std::vector<QueryTile> tiles;
  for (int first = 0; first < rows; first += each) {
    QueryTile& tile = tiles.emplace_back();
    tile.queries = {first, std::min(rows, first + each)};
    tile.keys = {std::max(0, first - reach), std::min(rows, tile.queries.end + reach)};
    if (op.window != 0) {
      tile.mask = {fmt::format("windows_{}_{}_{}", rows, op.window, first), tile.queries.size(), tile.keys.size(),
                   encoding};
    } else if (!graph_.has_fixed_tiles()) {
      tile.mask = {fmt::format("padding_{}", rows), 1, rows, encoding};
    }
  }
  return tiles;
}

std::vector<StatePiece> GraphInterface::state_pieces(ValueId id) const {
  const StateId state_id = graph_.nodes[id].state;
  const State state = state_id == kNoState ? State{.writer = id} : graph_.states[state_id];
  const Node& writer = graph_.nodes[state.writer];
  const auto piece_for = [&](int operand, const ProgramBuffer& ring, int read_rows) {
    const ProgramBuffer fresh = {"new_" + ring.name, shape_.rows, ring.columns, ring.encoding, ring.plane_scales};
    return StatePiece{operand, ring, ring, fresh, read_rows};
  };
  if (state.kind == State::Kind::Recurrent) return {};
  if (state.kind == State::Kind::LastRows) {
    const Encoding encoding = value(writer.inputs[0]).encoding;
    StatePiece piece =
        piece_for(0, {fmt::format("rows_{}", state_id), state.reach, state.width, encoding}, state.reach);
    piece.past.name.insert(0, "last_");
    return {piece};
  }
  const Attention& op = *writer.as<Attention>();
  const auto cache_of = [&](int operand, std::string_view name, const std::vector<Range>& heads) {
    // The HTP multiplies only by symmetric 8-bit operands.
    ProgramBuffer ring = {fmt::format("{}_{}", name, state_id), state.ring_rows(shape_.length(), State::kSpareRows),
                          op.head_dim, Encoding::symmetric(hull(heads).peak(), 8)};
    const float most = shape_.attention == AttentionForm::Whole ? 1 : kExcessEncoding.range().high;
    for (const Range& head : heads) {
      const float room = std::min(ring.encoding.scale / Encoding::symmetric(head.peak(), 8).scale, most);
      ring.plane_scales.push_back(ring.encoding.scale /
                                  (std::floor(room / kExcessEncoding.scale) * kExcessEncoding.scale));
    }
    return piece_for(operand, ring, std::min(ring.rows, shape_.cached_rows()));
  };
  return {cache_of(1, "keys", op.keys), cache_of(2, "values", op.values)};
}

}  // namespace hexlm
