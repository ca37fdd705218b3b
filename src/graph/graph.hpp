#pragma once

#include <string>
#include <vector>

#include "base/token.hpp"
#include "graph/ops.hpp"
#include "graph/rope.hpp"
#include "graph/weight.hpp"

namespace hexlm {

/// A node has one output, which goes by the node's index.
using ValueId = int;

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  int layer = -1;  // -1 before the first layer, Graph::layers() after the last
  int width = 0;   // derived from the op and its inputs
  Range range;     // calibrated

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

inline bool any_reads(std::span<const Node> nodes, ValueId value) {
  return std::ranges::any_of(nodes, [&](const Node& node) { return std::ranges::count(node.inputs, value) > 0; });
}

/// The nodes from `first` up to, but without, `end`.
struct NodeSpan {
  ValueId first = 0;
  ValueId end = 0;
};

/// A model. Its nodes stand in the order of execution: Embed, the layers, SelectRows, and the head, whose last
/// node gives the logits. Only a layer's last value, the residual stream, is read outside that layer.
///
/// A vision tower is the same, but for starting with EmbedPatches. It takes a whole tile at once, of at most
/// `max_context` patches, and its "logits" are the embeddings of that tile's tokens.
struct Graph {
  std::string family;  // only for people to read
  int max_context = 0;
  std::vector<RopeSpec> ropes;
  std::vector<Weight> weights;
  std::vector<Node> nodes;

  /// Appends the node and derives its width. Throws, naming the op and the shapes, if it does not fit its inputs.
  ValueId add(Node node);

  /// Puts `node` right after `value`, whose later readers then read the new node instead. Ids above `value` move up.
  ValueId insert_after(ValueId value, Node node);

  /// Throws unless the nodes have the order described above.
  void check_structure() const;

  /// Throws unless the embedding table has this token.
  void check_token(Token token) const;

  int size() const { return static_cast<int>(nodes.size()); }
  int layers() const { return nodes.back().layer; }
  int hidden_size() const { return nodes.front().width; }
  int vocabulary() const { return nodes.back().width; }
  bool is_tower() const { return nodes.front().as<EmbedPatches>() != nullptr; }
  /// Of a tower: whether every tile has `max_context` patches.
  bool has_fixed_tiles() const { return nodes.front().as<EmbedPatches>()->places != kNoWeight; }
  /// The rows that make one row of the head.
  int merged_rows() const { return nodes[layer(layers()).first].as<SelectRows>()->merged; }
  WeightId embedding_table() const { return is_tower() ? kNoWeight : nodes.front().as<Embed>()->table; }
  WeightId head_weight() const { return weights_of(nodes.back().op).front(); }
  bool has_experts() const {
    return std::ranges::any_of(nodes, [](const Node& node) { return node.as<Experts>() != nullptr; });
  }
  bool calibrated() const { return !nodes.front().range.empty(); }

  /// -1 is the embedding and layers() the head. The input of either of the others is the value before `first`.
  NodeSpan layer(int index) const;

  /// The nodes that read the value, in order.
  std::vector<ValueId> readers(ValueId value) const;

  /// Lets go of the memory of a layer's mapped weights, for work that takes one layer at a time.
  void page_out(int index) const;

  std::vector<ValueId> attention_nodes() const;
  /// Those of them that have a KV cache, in the order of the caches.
  std::vector<ValueId> cached_nodes() const { return is_tower() ? std::vector<ValueId>() : attention_nodes(); }
};

}  // namespace hexlm
