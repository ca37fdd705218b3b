#include "compiler/lower_ops.hpp"

#include <fmt/format.h>

namespace hexlm {

/// Once for each of the heads whose rows follow one another.
TensorId AttentionLowering::mask_for(const Node& node, int heads) {
  const ProgramBuffer mask = interface_.mask(node);
  const auto [known, is_new] = masks_.try_emplace(fmt::format("{}:times{}", mask.name, heads));
  if (is_new) known->second = out_.join_rows(known->first, Slices(heads, out_.input(mask)));
  return known->second;
}

TensorId AttentionLowering::attend(const Node& node, const std::function<std::string(std::string_view)>& name,
                                   const Encoding& scores, const std::array<TensorId, 3>& qkv,
                                   std::optional<TensorId> mask) {
  const Attention& op = *node.as<Attention>();
  const auto [q, k, v] = qkv;
  TensorId x = out_.emit(name("scores"), {HtpOp::MatMulTransposed, {q, k}}, scores, out_[k].rows / out_[k].planes);
  if (mask) x = out_.emit(name("masked"), {HtpOp::Add, {x, *mask}}, scores);
  x = out_.emit(name("shares"), {.op = HtpOp::Softmax, .inputs = {x}, .factor = op.scale}, kUnitEncoding);
  return out_.emit(name("mixed"), {HtpOp::MatMul, {x, v}}, activation_encoding(node.range), op.head_dim);
}

Slices AttentionLowering::run_in_tiles(ValueId id, const Node& node, const Slices& queries, const Slices& keys,
                                       const Slices& values) {
  const Attention& op = *node.as<Attention>();
  const std::vector<StatePiece> pieces = interface_.state_pieces(id);
  Slices outputs;
  for (int head = 0; head < op.heads; ++head) {
    const int kv_head = head / (op.heads / op.kv_heads);
    const auto narrowed = [&](std::string_view part, const Slices& all, int first_piece) {
      return out_.emit(fmt::format("{}:{}{}", node.name, part, head), {HtpOp::Convert, {all[kv_head]}},
                       pieces[first_piece + kv_head].ring.encoding);
    };
    const TensorId k = narrowed("keys", keys, 0);
    const TensorId v = narrowed("values", values, op.kv_heads);
    Slices tiles;
    for (const QueryTile& tile : interface_.query_tiles(op)) {
      const auto name = [&](std::string_view part) {
        return fmt::format("{}:{}{}.{}", node.name, part, head, tiles.size());
      };
      const auto pick = [&](std::string_view part, TensorId all, RowSpan rows) {
        return out_.pick(name(part), all, rows.first, rows.size());
      };
      tiles.push_back(attend(
          node, name, score_encoding(op, head, 1),
          {pick("queries", queries[head], tile.queries), pick("keys", k, tile.keys), pick("values", v, tile.keys)},
          tile.mask ? std::optional(out_.input(*tile.mask)) : std::nullopt));
    }
    outputs.push_back(out_.join_rows(fmt::format("{}:head{}", node.name, head), tiles));
  }
  return outputs;
}

// The HTP crashes on a product of more query heads than KV heads. So the queries that share a KV head are folded into
// the rows, and each KV head is a plane.
Slices AttentionLowering::run(const Node& node, const Slices& queries, const Slices& keys, const Slices& values) {
  const Attention& op = *node.as<Attention>();
  const ChunkShape& shape = interface_.shape();
  const int group = op.heads / op.kv_heads;
  const int at_once = shape.heads_at_once(op);
  const int folded = std::min(at_once, group);
  const auto some = [](const Slices& all, int first, int count) { return Slices(&all[first], &all[first] + count); };
  const auto name = [&](std::string_view part, int head) { return fmt::format("{}:{}{}", node.name, part, head); };

  Slices outputs;
  for (int first = 0; first < op.heads; first += at_once) {
    const int count = std::min(at_once, op.heads - first);
    Slices planes;
    for (int head = first; head < first + count; head += folded) {
      planes.push_back(out_.join_rows(name("folded", head), some(queries, head, folded)));
    }
    const TensorId q = out_.stack(name("queries", first), planes);
    const TensorId k = out_.stack(name("keys", first), some(keys, first / group, count / folded));
    const TensorId v = out_.stack(name("values", first), some(values, first / group, count / folded));
    const TensorId x = attend(
        node, [&](std::string_view part) { return name(part, first); }, score_encoding(op, first, count), {q, k, v},
        mask_for(node, folded));
    for (int i = 0; i < count; ++i)
      outputs.push_back(out_.pick(name("head", first + i), x, i * shape.rows, shape.rows));
  }
  return outputs;
}

}  // namespace hexlm
