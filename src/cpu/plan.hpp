#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.hpp"

namespace hexlm::cpu {

/// Work that runs as one parallel loop, or as a few that belong together.
struct Stage {
  enum class Kind { Rows, Linears, Single };

  /// Computes a node, or quantizes a value that has been computed.
  struct Step {
    ValueId value;
    bool quantizes = false;
  };

  Kind kind;
  std::vector<Step> steps;  // light ops in their order, or linear nodes with the same input, or a single node
};

/// How a value is kept. Places are in bytes for each row of the longest chunk, from the start of the arena.
struct ValuePlan {
  bool all_rows = false;  // other rows depend on it; else only the rows whose outputs are wanted are computed
  bool quantized = false;
  int output = -1;  // of the graph, if it is one: that has no place
  size_t floats = 0;
  size_t groups = 0;
};

/// The order of work and the use of memory, which depend only on the graph.
struct Plan {
  std::vector<Stage> stages;
  std::vector<ValuePlan> values;
  size_t row_bytes = 0;  // of the arena
};

/// Whether the node needs all rows of that operand, even where only some of its own are wanted.
bool needs_all_rows(const Node& node, int operand);

/// With `quantize`, the inputs of quantized weights are quantized too.
Plan make_plan(const Graph& graph, bool quantize);

/// The floats from one row of a value to the next: an odd number of cache lines, so that a column of the rows
/// spreads over all the sets of a cache.
constexpr size_t stride_for(int width) {
  constexpr size_t kLine = kAlignment / sizeof(float);
  return (ceil_div<size_t>(width, kLine) | 1) * kLine;
}

}  // namespace hexlm::cpu
