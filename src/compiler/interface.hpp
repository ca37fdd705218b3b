#pragma once

#include <string>

#include "graph/graph.hpp"
#include "npu/program.hpp"

// The tensors that pass between the host and the static graphs. Both sides take name, shape and encoding from here.
namespace hexlm {

/// A chunk's rows, and the cached rows before them.
struct ChunkShape {
  int rows = 0;
  int past = 0;
};

enum class KvSide { Keys, Values };

class GraphInterface {
 public:
  GraphInterface(const Graph& graph, ChunkShape shape);

  ProgramBuffer stream(int layer) const;
  ProgramBuffer wanted_row() const;
  ProgramBuffer logits() const;
  ProgramBuffer cos(const Rope& op) const { return rope_table("cos", op); }
  ProgramBuffer sin(const Rope& op) const { return rope_table("sin", op); }
  ProgramBuffer mask(const Attention& op) const;

  /// One KV head's earlier rows, and the chunk's own.
  ProgramBuffer cached(ValueId attention, KvSide side, int head) const;
  ProgramBuffer fresh(ValueId attention, KvSide side, int head) const;

 private:
  ProgramBuffer rope_table(std::string_view function, const Rope& op) const;

  const Graph& graph_;
  ChunkShape shape_;
  float mask_depth_ = 0;
};

/// The encoding of a head's scores before scaling. It reaches so far below every row's best score that a masked one,
/// which lands on its lowest value, gets no weight.
Encoding score_encoding(const Attention& op, int head);

}  // namespace hexlm
