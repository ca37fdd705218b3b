#pragma once

#include <array>
#include <functional>
#include <map>

#include "compiler/interface.hpp"
#include "compiler/writer.hpp"
#include "npu/static_graph.hpp"

// The first pass of lowering: HTP ops for each op of the graph.
namespace hexlm {

/// Their outputs are the stream behind each layer, and whatever later nodes read.
void lower_nodes(const Graph& graph, NodeSpan nodes, const GraphInterface& interface, StaticGraph& target);

void lower_head(const Graph& graph, const GraphInterface& interface, StaticGraph& target);

void lower_expert(const Graph& graph, ValueId experts, int expert, const GraphInterface& interface,
                  StaticGraph& target);

/// The value that the experts' output is added to.
ValueId stream_before_experts(const Graph& graph, ValueId experts);

/// Writes the attention nodes of one static graph.
class AttentionLowering {
 public:
  AttentionLowering(const GraphInterface& interface, StaticWriter& out) : interface_(interface), out_(out) {}

  /// The operands are given head by head. With a state, the keys and values have its rows before the chunk's, and are
  /// each too large by their plane's `excess`.
  TensorId run(ValueId id, const Node& node, const Slices& queries, const Slices& keys, const Slices& values);
  Slices run_in_tiles(ValueId id, const Node& node, const Slices& queries, const Slices& keys, const Slices& values);

 private:
  /// One product of queries and keys, and what follows it.
  struct Product {
    std::function<std::string(std::string_view)> name;  // of a tensor, from what it holds
    std::array<TensorId, 3> qkv;
    Encoding scores;
    Encoding mixed;
    std::optional<TensorId> mask;
    bool fuses_mask = false;  // into the softmax; else it is added
    float key_excess = 1;     // only with that
  };

  TensorId attend(const Attention& op, const Product& product);
  TensorId mask_for(const Node& node, int heads);

  const GraphInterface& interface_;
  StaticWriter& out_;
  std::map<std::string, TensorId> masks_;
};

}  // namespace hexlm
