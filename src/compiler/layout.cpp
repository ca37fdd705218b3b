#include "compiler/layout.hpp"

#include <set>
#include "base/error.hpp"
#include "compiler/limits.hpp"

namespace hexlm {
namespace {

constexpr int kLeastContext = 8;
constexpr int kLeastChunk = 2;

int most_rows(int context) { return std::min(context / 2, kMaskElements / context); }

int settle_context(const Graph& graph, int wanted) {
  const int context = wanted == 0 ? std::min(LayoutOptions::kDefaultContext, graph.max_context) : wanted;
  const int most = std::min(graph.max_context, kMaskElements / kLeastChunk);
  if (context >= kLeastContext && context <= most) return context;
  throw Error("a context of {} tokens was asked for, but this model's must be from {} to {}", context, kLeastContext,
              most);
}

/// Longest first. Attention costs as much as the graph's length, however little of the cache is filled.
std::vector<int> shorter_contexts(int context, const LayoutOptions& options) {
  constexpr int kShortest = 256;
  std::vector<int> lengths = options.shorter_contexts.value_or(std::vector<int>());
  for (const int length : lengths) {
    if (length >= kLeastContext && length < context) continue;
    throw Error("a shorter context of {} tokens was asked for, but it must be from {} to {}", length, kLeastContext,
                context - 1);
  }
  if (!options.shorter_contexts && options.share_weights) {
    for (int length = kShortest; 2 * length <= context; length *= 4) lengths.push_back(length);
  }
  std::ranges::sort(lengths, std::greater<>());
  lengths.erase(std::unique(lengths.begin(), lengths.end()), lengths.end());
  return lengths;
}

Layout stateless_layout(const Graph& tower, const LayoutOptions& options) {
  constexpr int kLeastTokens = 32;
  constexpr int kMostPatches = 16384;
  const int merged = tower.merged_rows();
  std::vector<int> counts = options.patches;
  if (tower.has_fixed_tiles()) {
    if (!counts.empty() && counts != std::vector{tower.max_context})
      throw Error("--patches cannot apply, since this model's tiles all have {}", tower.max_context);
    return {tower.max_context, 0, {{tower.max_context}}, merged};
  }
  if (counts.empty()) counts = {64 * merged, 128 * merged, 256 * merged};
  Layout layout{.context = std::ranges::max(counts), .merged_rows = merged};
  for (const int count : std::set<int, std::greater<>>(counts.begin(), counts.end())) {
    if (count < kLeastTokens * merged || count > kMostPatches || count % merged != 0) {
      throw Error("a graph of {} patches was asked for, but it must have a multiple of {}, from {} to {}", count,
                  merged, kLeastTokens * merged, kMostPatches);
    }
    layout.shapes.push_back({count});
  }
  return layout;
}

}  // namespace

std::string_view name_of(AttentionForm form) { return kAttentionForms.name_of(form); }

// The HTP reads a cache a second time if the chunk's rows do not begin a tile of their own.
int ChunkShape::cached_rows() const {
  constexpr int kTileRows = 32;
  const int whole_tiles = round_up(past, kTileRows);
  return whole_tiles <= length() && int64_t{rows} * (whole_tiles + rows) <= kMaskElements ? whole_tiles : past;
}

int ChunkShape::heads_at_once(const Attention& op) const {
  const int group = op.heads / op.kv_heads;
  const int groups = kMaskElements / (cached_rows() + rows) / rows / group;
  if (attention == AttentionForm::Heads || groups == 0) return 1;
  return attention == AttentionForm::Groups ? group : group * std::min(groups, op.kv_heads);
}

std::vector<int> Layout::head_rows() const {
  constexpr int kTokensAtOnce = 64;
  if (merged_rows > 0) return {std::min(kTokensAtOnce, context / merged_rows)};
  return std::ranges::count(shapes, draft, &ChunkShape::rows) > 0 ? std::vector{1, draft} : std::vector{1};
}

int Layout::chunk() const { return std::ranges::max(shapes, {}, &ChunkShape::rows).rows; }

Layout default_layout(const Graph& graph, const LayoutOptions& options) {
  if (!graph.has_states()) return stateless_layout(graph, options);
  Layout layout{settle_context(graph, options.context)};
  const int context = layout.context;
  if (options.chunk != 0 && (options.chunk < kLeastChunk || options.chunk > most_rows(context))) {
    throw Error("a chunk of {} rows was asked for, but in a context of {} it must be from {} to {}", options.chunk,
                context, kLeastChunk, most_rows(context))
        .with_hint("a chunk takes at most half the context, and its attention mask at most 1 MiB.");
  }
  const std::vector<int> shorter = shorter_contexts(context, options);
  const auto chunk_in = [&](int length) {
    return std::min(options.chunk == 0 ? LayoutOptions::kDefaultChunk : options.chunk, most_rows(length));
  };
  const bool draft_pays =
      options.share_weights && !graph.is_embedder() && LayoutOptions::kDefaultDraft < chunk_in(context);
  layout.draft = options.draft.value_or(draft_pays ? LayoutOptions::kDefaultDraft : 0);
  if (layout.draft != 0 && (layout.draft < kLeastChunk || layout.draft > chunk_in(context))) {
    throw Error("a draft of {} rows was asked for, but it must be 0, or from {} to the chunk's {}", layout.draft,
                kLeastChunk, chunk_in(context));
  }

  const auto add = [&](int rows, int length) {
    const ChunkShape shape = {rows, length - rows, options.attention.value_or(AttentionForm::Heads)};
    if (rows > 0 && std::ranges::count(layout.shapes, shape) == 0) layout.shapes.push_back(shape);
  };
  add(chunk_in(context), context);
  add(1, context);
  for (const int length : shorter) add(1, length);
  add(layout.draft, context);
  for (const int length : shorter) add(chunk_in(length), length);
  for (const int length : shorter) add(std::min(layout.draft, chunk_in(length)), length);
  return layout;
}

bool is_required(const Layout& layout, const ChunkShape& shape, const LayoutOptions& options) {
  if (shape == layout.shapes.front()) return true;
  if (layout.merged_rows > 0) return !options.patches.empty();
  return (shape.length() == layout.context || options.shorter_contexts) &&
         (shape.rows != layout.draft || options.draft);
}

std::vector<ChunkShape> alternatives(const Graph& graph, const Layout& layout, const ChunkShape& shape,
                                     const LayoutOptions& options) {
  if (!graph.has_states()) return {shape};
  const std::vector<ValueId> nodes = graph.attention_nodes();
  const bool may_shrink = options.chunk == 0 && layout.is_prefill(shape);
  std::vector<ChunkShape> found;
  // What spills is erratic: on SM8650, Qwen3-1.7B's shortest prefill does unless it is both halved and grouped.
  for (const int rows : {shape.rows, shape.rows / 2}) {
    if (rows < shape.rows && (!may_shrink || rows <= std::max(1, layout.draft))) break;
    found.push_back({rows, shape.length() - rows, shape.attention});
    // Whole attention is left out: it needs one scale for all KV heads, which costs accuracy.
    const ChunkShape grouped = {rows, shape.length() - rows, AttentionForm::Groups};
    if (!options.attention && !nodes.empty() && grouped.heads_at_once(*graph.nodes[nodes[0]].as<Attention>()) > 1)
      found.push_back(grouped);
  }
  return found;
}

}  // namespace hexlm
