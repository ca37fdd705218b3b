#pragma once

#include <string>

#include <optional>
#include "compiler/layout.hpp"
#include "npu/program.hpp"

// The tensors that pass between the host and the static graphs. Both sides take name, shape and encoding from here.
namespace hexlm {

/// What a state keeps of one operand: the keys or the values, with a plane for each KV head; or the last rows.
struct StatePiece {
  int operand = 0;      // of the node that keeps them
  ProgramBuffer ring;   // where the host keeps them
  ProgramBuffer past;   // what a graph takes: the ring itself, unless the order of its rows matters
  ProgramBuffer fresh;  // the chunk's own
  int read_rows = 0;    // of `past`
};

/// How many times too large a graph finds the values of a plane, which it takes in the scale of the whole buffer. It is
/// a whole number of steps of kExcessEncoding, so that a graph can multiply by it exactly.
float excess(const ProgramBuffer& buffer, int plane);
inline constexpr Encoding kExcessEncoding = {16, 1.0F / 32, 1 << 15};

/// Some queries of attention without a state, which go through one product, and the keys that they might see.
struct QueryTile {
  RowSpan queries;
  RowSpan keys;
  std::optional<ProgramBuffer> mask;
};

std::string value_name(const Graph& graph, ValueId id);

class GraphInterface {
 public:
  GraphInterface(const Graph& graph, ChunkShape shape);

  const ChunkShape& shape() const { return shape_; }

  ProgramBuffer value(ValueId id) const;
  ProgramBuffer stream(int layer) const { return value(graph_.layer(layer).end - 1); }
  ProgramBuffer wanted_rows(ValueId select) const;
  ProgramBuffer output(size_t index) const;
  ProgramBuffer cos(const Rope& op) const { return rope_table("cos", op); }
  ProgramBuffer sin(const Rope& op) const { return rope_table("sin", op); }
  ProgramBuffer mask(const Node& attention) const;

  /// Of attention without a state: so few queries at a time that their scores stay under the mask's limit.
  std::vector<QueryTile> query_tiles(const Attention& op) const;

  /// Of the node's state. Attention without one has the same encodings.
  std::vector<StatePiece> state_pieces(ValueId id) const;

  /// The rows that are routed to one expert of the node, and what it makes of them.
  ProgramBuffer expert_input(ValueId experts) const;
  ProgramBuffer expert_output(ValueId experts) const;

 private:
  ProgramBuffer rope_table(std::string_view function, const Rope& op) const;

  const Graph& graph_;
  ChunkShape shape_;
  float mask_depth_ = 0;
};

/// The encoding of the scores of `count` heads before scaling. It reaches so far below every row's best score that a
/// masked one, which lands on its lowest value, gets no weight.
Encoding score_encoding(const Attention& op, int first_head, int count);

}  // namespace hexlm
