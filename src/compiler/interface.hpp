#pragma once

#include <string>

#include <optional>
#include "compiler/layout.hpp"
#include "npu/program.hpp"

// The tensors that pass between the host and the static graphs. Both sides take name, shape and encoding from here.
namespace hexlm {

enum class KvSide { Keys, Values };

/// Some queries of a tower's attention, which go through one product, and the keys that they might see.
struct QueryTile {
  RowSpan queries;
  RowSpan keys;
  std::optional<ProgramBuffer> mask;
};

class GraphInterface {
 public:
  GraphInterface(const Graph& graph, ChunkShape shape);

  const ChunkShape& shape() const { return shape_; }

  ProgramBuffer value(ValueId id) const;
  ProgramBuffer stream(int layer) const { return value(graph_.layer(layer).end - 1); }
  ProgramBuffer wanted_rows() const;
  ProgramBuffer logits() const;
  ProgramBuffer cos(const Rope& op) const { return rope_table("cos", op); }
  ProgramBuffer sin(const Rope& op) const { return rope_table("sin", op); }
  ProgramBuffer mask(const Attention& op) const;

  /// Of a tower: so few queries at a time that their scores stay under the mask's limit.
  std::vector<QueryTile> query_tiles(const Attention& op) const;

  /// One KV head's earlier rows, and the chunk's own.
  ProgramBuffer cached(ValueId attention, KvSide side, int head) const;
  ProgramBuffer fresh(ValueId attention, KvSide side, int head) const;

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
