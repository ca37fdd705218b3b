#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string_view>
#include <variant>
#include <vector>
#include "base/token.hpp"

// Every value is a matrix of floats with one row for each token. graph/reference.cpp defines what each op computes.
namespace hexlm {

using WeightId = int;
inline constexpr WeightId kNoWeight = -1;

/// The lowest and the highest number seen. Empty at first.
struct Range {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();

  bool empty() const { return !(low <= high); }
  float peak() const { return std::max(-low, high); }
  void include(float value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

enum class Nonlinearity { Silu, Gelu, GeluTanh, QuickGelu };
inline constexpr float kQuickGeluSlope = 1.702F;  // of the sigmoid that it multiplies x by

std::string_view name_of(Nonlinearity nonlinearity);

/// Looks up each row's token, unless the caller gives embeddings.
struct Embed {
  static constexpr std::string_view kName = "embed";
  WeightId table = kNoWeight;
};

/// A tower's first node: projects each patch's pixels, and adds what was learned for its place, if anything was.
struct EmbedPatches {
  static constexpr std::string_view kName = "embed_patches";
  WeightId weight = kNoWeight;
  WeightId bias = kNoWeight;    // optional
  WeightId places = kNoWeight;  // optional: a row for each patch of a square tile
  int side = 0;                 // of that tile, in patches
};

struct Linear {
  static constexpr std::string_view kName = "linear";
  WeightId weight = kNoWeight;
  WeightId bias = kNoWeight;  // optional
  int activation_bits = 16;   // of its input and its output on the NPU; 8 only with an int8 weight
};

/// Normalizes each of `groups` equal parts of a row (its heads, say), all with the same gain.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  WeightId gain = kNoWeight;  // optional
  float epsilon = 0;
  int groups = 1;
};

struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  WeightId gain = kNoWeight;
  WeightId bias = kNoWeight;
  float epsilon = 0;
  int groups = 1;  // as in RmsNorm
};

struct Rope {
  static constexpr std::string_view kName = "rope";
  int spec = 0;  // in Graph::ropes
  int head_dim = 0;
};

/// Over (queries, keys, values). If it is causal, it has a KV cache of its own. If not, a query sees all rows, or with
/// a window those that share the first axis of its position.
struct Attention {
  static constexpr std::string_view kName = "attention";
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 0;
  int window = 0;  // the most rows that a query sees, itself included; 0 for all
  bool causal = true;

  // Calibrated.
  std::vector<Range> keys;        // for each KV head
  std::vector<Range> values;      // for each KV head
  std::vector<Range> top_scores;  // for each head, the range of a row's highest scaled score
};

struct Add {
  static constexpr std::string_view kName = "add";
};

/// nonlinearity(gate) * up, over (gate, up).
struct Gated {
  static constexpr std::string_view kName = "gated";
  Nonlinearity nonlinearity = Nonlinearity::Silu;
};

struct Activate {
  static constexpr std::string_view kName = "activate";
  Nonlinearity nonlinearity = Nonlinearity::Gelu;
};

/// Keeps only the rows whose logits are wanted.
struct SelectRows {
  static constexpr std::string_view kName = "select_rows";
  int merged = 1;  // in a tower, each run of so many rows becomes one, side by side
};

struct Expert {
  WeightId gate = kNoWeight;
  WeightId up = kNoWeight;
  WeightId down = kNoWeight;
};

/// Over (x, router logits): the weighted sum of the gated MLPs that `route` picks for each row.
struct Experts {
  static constexpr std::string_view kName = "experts";
  std::vector<Expert> experts;
  int chosen = 0;
  float margin = 0;  // how close to a chosen logit, relatively, another must be to take some of its weight
  Nonlinearity nonlinearity = Nonlinearity::Silu;

  /// Calibrated: for each node of `expand_expert` but the first. All experts share them, so that one that calibration
  /// hardly reaches has sound ones too.
  std::vector<Range> inner;
  static constexpr int kInnerNodes = 4;
};

using Op = std::variant<Embed, EmbedPatches, Linear, RmsNorm, LayerNorm, Rope, Attention, Add, Gated, Activate,
                        SelectRows, Experts>;

std::string_view name_of(const Op& op);

/// The rows from `first` up to, but without, `end`.
struct RowSpan {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
};

/// The rows that the query of `row` sees. Only attention that is not causal needs the positions, of all rows.
RowSpan rows_seen(const Attention& op, int row, std::span<const Position> positions);

/// The weights that the op reads.
std::vector<WeightId> weights_of(const Op& op);

}  // namespace hexlm
