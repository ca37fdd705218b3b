#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/token.hpp"
#include "cpu/machine.hpp"
#include "graph/graph.hpp"

namespace hexlm::cpu {

/// Whether the op is light, and needs no row but its own: all but Linear, Attention and Experts.
bool is_row_op(const Op& op);

/// Computes such ops, one row at a time, so that a row can pass through several while it is in the L1 cache.
class RowOps {
 public:
  using Inputs = std::array<const float*, 2>;

  RowOps(const Machine& machine, const Graph& graph, int most_rows);

  /// Says what the first node gives from now on. The embeddings may be empty.
  void set_tokens(std::span<const Token> tokens, std::span<const float> embeddings);

  /// Works out the rows' angles, once for all the Rope nodes.
  void set_positions(std::span<const Position> positions, int final_length);

  void compute(const Node& node, int row, Inputs inputs, float* out) const;

 private:
  void rotate(const Rope& op, int row, const float* x, int width, float* out) const;

  Machine machine_;
  const Graph& graph_;
  std::span<const Token> tokens_;
  std::span<const float> embeddings_;
  std::vector<Matrix> angles_;  // for each RopeSpec: a row's cosines, then its sines
};

}  // namespace hexlm::cpu
