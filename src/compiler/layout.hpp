#pragma once

#include <optional>

#include "base/choices.hpp"
#include "graph/graph.hpp"

// Which static graphs a build has.
namespace hexlm {

/// The query heads that one product of the attention takes: one, those that share a KV head, or all. It takes fewer
/// where the scores would pass the mask's limit.
enum class AttentionForm { Heads, Groups, Whole };
inline const Choices<AttentionForm> kAttentionForms = {
    "attention", {{"heads", AttentionForm::Heads}, {"groups", AttentionForm::Groups}, {"whole", AttentionForm::Whole}}};

std::string_view name_of(AttentionForm form);

/// A chunk's rows, and the cached rows before them.
struct ChunkShape {
  int rows = 0;
  int past = 0;
  AttentionForm attention = AttentionForm::Heads;

  bool operator==(const ChunkShape&) const = default;
  int length() const { return past + rows; }
  /// The places of the cache that its graphs read: `past`, or some more that the mask hides.
  int cached_rows() const;
  int heads_at_once(const Attention& op) const;
};

/// What the user asks for. Whatever is left open, `compile` may choose.
struct LayoutOptions {
  int context = 0;  // 0: kDefaultContext, or the model's own if that is shorter
  int chunk = 0;    // the rows of the prefill graphs; 0: the most that each context allows, up to kDefaultChunk

  /// The weights of one context binary. A graph cannot be saved past 2 GiB, and it holds more than its weights.
  int64_t shard_bytes = 1'500'000'000;

  /// The memory that Qualcomm's compiler may take for one binary. By default, what a few binaries need, as far as the
  /// host has that.
  int64_t compiler_bytes = 0;
  bool share_weights = true;
  int vtcm_megabytes = 8;  // the SoC's
  std::optional<std::vector<int>> shorter_contexts;
  std::optional<int> draft;  // the rows of the graphs that check guessed tokens; 0 for none
  std::optional<AttentionForm> attention;
  std::vector<int> patches;  // the rows of a tower's graphs, if its tiles may have any size; empty for the default

  int64_t host_bytes = 10'000'000'000;

  static constexpr int kDefaultContext = 4096;
  static constexpr int kDefaultChunk = 128;  // more rows spill out of the NPU's own memory
  static constexpr int kDefaultDraft = 8;    // they cost the NPU hardly more than one
};

struct Layout {
  int context = 0;
  int draft = 0;

  /// Each has a graph in every shard. They stand in the order of their worth: a prefill and a decode graph of the whole
  /// context come first.
  std::vector<ChunkShape> shapes;

  int merged_rows = 0;  // of a tower, whose shapes are its counts of patches; else 0

  /// "decode", "draft", "prefill" or "tower".
  std::string_view kind_of(int rows) const {
    return merged_rows > 0 ? "tower" : rows == 1 ? "decode" : rows == draft ? "draft" : "prefill";
  }
  bool is_prefill(const ChunkShape& shape) const { return shape.rows != 1 && shape.rows != draft; }

  /// The rows of each graph of the head.
  std::vector<int> head_rows() const;

  int chunk() const;
};

/// Throws if the HTP or the model cannot take the options.
Layout default_layout(const Graph& graph, const LayoutOptions& options);

/// Whether the user asked for graphs of this shape, or the build cannot do without them.
bool is_required(const Layout& layout, const ChunkShape& shape, const LayoutOptions& options);

/// The shapes that could stand in this one's place, itself first.
std::vector<ChunkShape> alternatives(const Graph& graph, const Layout& layout, const ChunkShape& shape,
                                     const LayoutOptions& options);

}  // namespace hexlm
