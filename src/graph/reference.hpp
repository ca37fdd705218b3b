#pragma once

#include <span>

#include "base/matrix.hpp"
#include "base/token.hpp"
#include "graph/graph.hpp"

namespace hexlm {

/// A whole sequence from its first row, so that attention needs no cache. All its rows are selected.
struct Window {
  Tokens tokens;
  std::vector<Position> positions;
  int beyond = 0;  // rows of the sequence that it lacks, if it is only for ops without attention: LongRoPE counts them
  Matrix inputs;   // optional: embeddings in place of the tokens' own. For a tower, the patches, and its tokens are 0.

  static Window of_text(std::span<const Token> tokens);
  static Window of_patches(Matrix patches, std::vector<Position> positions);
  int rows() const { return static_cast<int>(tokens.size()); }
};

using Operands = std::vector<const Matrix*>;

/// The row of `places` for a patch. Throws if it lies outside the tile.
int place_of(const EmbedPatches& op, const Position& position);

float apply(Nonlinearity nonlinearity, float x);

/// The plain definition of each op: slow, summed in double, and the oracle for everything faster.
Matrix evaluate_plainly(const Graph& graph, const Node& node, const Operands& inputs, const Window& window);

/// The logits of every row.
Matrix evaluate_plainly(const Graph& graph, const Window& window);

}  // namespace hexlm
