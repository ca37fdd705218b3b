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

TensorId AttentionLowering::attend(const Attention& op, const Product& product) {
  const auto& [name, qkv, true_scores, mixed, mask, fuses_mask, key_excess] = product;
  const auto [q, k, v] = qkv;
  const Encoding scores = {true_scores.bits, true_scores.scale * key_excess, true_scores.zero};
  TensorId x = out_.emit(name("scores"), {HtpOp::MatMulTransposed, {q, k}}, scores, out_[k].rows / out_[k].planes);
  if (mask && !fuses_mask) x = out_.emit(name("masked"), {HtpOp::Add, {x, *mask}}, scores);
  StaticNode softmax = {.op = HtpOp::Softmax, .inputs = {x}, .factor = op.scale / key_excess};
  if (mask && fuses_mask) {
    softmax.op = HtpOp::MaskedSoftmax;
    softmax.inputs.push_back(*mask);
  }
  x = out_.emit(name("shares"), softmax, kUnitEncoding);
  return out_.emit(name("mixed"), {HtpOp::MatMul, {x, v}}, mixed, op.head_dim);
}

Slices AttentionLowering::run_in_tiles(ValueId id, const Node& node, const Slices& queries, const Slices& keys,
                                       const Slices& values) {
  const Attention& op = *node.as<Attention>();
  const std::vector<StatePiece> pieces = interface_.state_pieces(id);
  Slices outputs;
  for (int head = 0; head < op.heads; ++head) {
    const int kv_head = head / (op.heads / op.kv_heads);
    const auto narrowed = [&](std::string_view part, const Slices& all, const StatePiece& piece) {
      return out_.emit(fmt::format("{}:{}{}", node.name, part, head), {HtpOp::Convert, {all[kv_head]}},
                       piece.ring.encoding_of(kv_head));
    };
    const TensorId k = narrowed("keys", keys, pieces[0]);
    const TensorId v = narrowed("values", values, pieces[1]);
    Slices tiles;
    for (const QueryTile& tile : interface_.query_tiles(op)) {
      const auto name = [&](std::string_view part) {
        return fmt::format("{}:{}{}.{}", node.name, part, head, tiles.size());
      };
      const auto pick = [&](std::string_view part, TensorId all, RowSpan rows) {
        return out_.pick(name(part), all, rows.first, rows.size());
      };
      tiles.push_back(attend(op, {.name = name,
                                  .qkv = {pick("queries", queries[head], tile.queries), pick("keys", k, tile.keys),
                                          pick("values", v, tile.keys)},
                                  .scores = score_encoding(op, head, 1),
                                  .mixed = activation_encoding(node.range),
                                  .mask = tile.mask ? std::optional(out_.input(*tile.mask)) : std::nullopt}));
    }
    outputs.push_back(out_.join_rows(fmt::format("{}:head{}", node.name, head), tiles));
  }
  return outputs;
}

// The HTP crashes on a product of more query heads than KV heads. So the queries that share a KV head are folded into
// the rows, and each KV head is a plane.
TensorId AttentionLowering::run(ValueId id, const Node& node, const Slices& queries, const Slices& keys,
                                const Slices& values) {
  const Attention& op = *node.as<Attention>();
  const ChunkShape& shape = interface_.shape();
  const std::vector<StatePiece> pieces = interface_.state_pieces(id);
  std::vector<float> shrinking(op.kv_heads);
  for (int head = 0; head < op.kv_heads; ++head) shrinking[head] = 1 / excess(pieces[1].ring, head);
  const bool shrinks = std::ranges::min(shrinking) < 1;
  const Encoding encoding = activation_encoding(node.range);
  const Encoding mixed = shrinks ? Encoding::symmetric(pieces[1].ring.encoding.range().peak()) : encoding;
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
    const Product product = {.name = [&](std::string_view part) { return name(part, first); },
                             .qkv = {out_.stack(name("queries", first), planes),
                                     out_.stack(name("keys", first), some(keys, first / group, count / folded)),
                                     out_.stack(name("values", first), some(values, first / group, count / folded))},
                             .scores = score_encoding(op, first, count),
                             .mixed = mixed,
                             .mask = mask_for(node, folded),
                             .fuses_mask = shape.attention != AttentionForm::Whole,
                             .key_excess = excess(pieces[0].ring, first / group)};
    const TensorId x = attend(op, product);
    for (int i = 0; i < count; ++i)
      outputs.push_back(out_.pick(name("head", first + i), x, i * shape.rows, shape.rows));
  }
  const TensorId all = out_.join_columns(node.name + ":heads", outputs);
  return shrinks ? out_.scale_columns(node.name, all, shrinking, Encoding::symmetric(1), encoding) : all;
}

}  // namespace hexlm
