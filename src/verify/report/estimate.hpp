#pragma once

#include <map>

#include "base/json.hpp"
#include "compiler/lower.hpp"

// The compiler's own figures, which are good for comparing builds and are not a phone's speed.
namespace hexlm {

/// Cycles are those of the SoC that stands in, and bytes those of the target.
struct Cost {
  int64_t cycles = 0;
  int64_t read_bytes = 0;
  int64_t spilled_bytes = 0;
  int64_t launches = 0;

  static constexpr double kMostSpilled = 0.05;  // as a share of what is read

  void add(const Cost& other, int64_t times = 1);
  double spilled_share() const { return static_cast<double>(spilled_bytes) / std::max<double>(1, read_bytes); }
};

using Costs = std::map<std::string, Cost>;  // by graph

/// One full chunk through all shards, or one launch of the head.
struct ShapeCost {
  std::string kind;  // "prefill", "draft", "decode", "head", or "tower", which includes its head
  ChunkShape shape;
  Cost cost;
  int heads_at_once = 0;  // of the first attention
};

/// A shape that was tried on the first layers.
struct Trial {
  ChunkShape shape;
  int64_t cycles = 0;
  std::optional<double> spilled_share;  // of the first shard's graph, if it came to that
  bool chosen = false;
};

struct Estimate {
  static constexpr int kPromptTokens = 512;
  static constexpr int kDecodeDepth = 200;

  std::string cycles_soc;  // which stood in for the target; empty if cycles were not estimated
  int prompt_tokens = 0;   // these two are less in a short context, and 0 for a tower
  int depth = 0;
  Cost prompt;                // with the logits of its last row
  Cost decode;                // one token behind `depth`
  std::optional<Cost> draft;  // a whole draft there, with all its logits
  std::vector<ShapeCost> shapes;
  std::vector<Trial> trials;
};

/// Sums the graphs' costs as the runner would launch them, with rows spread evenly over the experts.
Estimate sum_costs(const Graph& graph, const Layout& layout, const Program& program, const Costs& costs);

Json estimate_json(const Estimate& estimate);

/// A heading and a row for each shape.
std::vector<std::vector<std::string>> estimate_table(const Estimate& estimate);

}  // namespace hexlm
