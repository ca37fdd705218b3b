#pragma once

#include "graph/adapters.hpp"
#include "graph/ops.hpp"

namespace hexlm {

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  int layer = -1;            // -1 before the first layer, Graph::layers() after the last
  int width = 0;             // derived from the op and its inputs
  Range range;               // calibrated
  StateId state = kNoState;  // derived too
  bool of_adapters = false;
  HEXLM_FIELDS(name, op, inputs, layer, range, of_adapters)

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(op);
  }

  /// Beside an NPU, the host computes these, and needs their weights.
  bool runs_on_host() const { return inputs.empty() || is<DeltaRule>(); }
};

std::string_view name_of(const Op& op);
Traits traits_of(const Op& op);
std::vector<WeightId> weights_of(const Op& op);
bool any_reads(std::span<const Node> nodes, ValueId value);

/// Whether the node adds a branch to the stream that ends in a norm. No rotation of the stream passes that norm's gain.
bool adds_normed_branch(std::span<const Node> nodes, const Node& node);

/// The nodes from `first` up to, but without, `end`.
struct NodeSpan {
  ValueId first = 0;
  ValueId end = 0;
};

struct Output {
  std::string name;
  ValueId value = 0;
  float cap = 0;  // if positive, a Sequence gives cap * tanh(value / cap)
  HEXLM_FIELDS(name, value, cap)
};

/// A model. Its nodes stand in the order of execution: an embedding, the layers, and the head. Only the embedding,
/// a layer's last value, which is the residual stream, and shared keys and values are read outside their layer. The
/// head takes the wanted rows from the streams, and computes the outputs.
///
/// A graph without states, such as a vision tower, takes all its rows at once.
struct Graph : Declarations {
  std::string family;  // only for people to read
  std::vector<Node> nodes;
  std::vector<Output> outputs;  // the first is the last node
  std::vector<Adapter> adapters;
  HEXLM_FIELDS(family, max_context, ropes, weights, nodes, outputs, adapters)

  /// The adapters' factors, until they become nodes. A pass that changes a weight's basis changes theirs too.
  std::map<WeightId, LowRankUpdate> updates;

  /// Appends the node, with what its op declares. Throws, naming the op and the shapes, if it does not fit its inputs.
  ValueId add(Node node);

  /// Adds these in the place of all that it has.
  void set_nodes(std::vector<Node> all);

  /// Puts `node` right after `value`, whose later readers then read the new node instead. Ids above `value` move up.
  ValueId insert_after(ValueId value, Node node);

  /// Throws unless the nodes have the order described above.
  void check_structure() const;

  /// kNoAdapter for an empty name. Throws at an unknown one.
  AdapterId find_adapter(std::string_view name) const;
  int ranks_before(AdapterId adapter) const;
  Matrix adapter_mask(AdapterId adapter, int first_row, int rows) const;
  Window with_adapter(AdapterId adapter, Window window) const;
  void check_adapters() const;

  /// Throws for an embedder.
  void require_logits() const;
  /// Throws if the graph takes tokens, and its table lacks this one.
  void check_token(Token token) const;

  bool takes(std::string_view input) const { return std::ranges::count(inputs, input, &Input::name) > 0; }
  bool gives(std::string_view output) const { return std::ranges::count(outputs, output, &Output::name) > 0; }
  bool is_embedder() const { return takes(kTokens) && gives(kEmbeddings); }
  bool has_states() const { return !states.empty(); }
  bool writes_state(ValueId id) const { return nodes[id].state != kNoState && states[nodes[id].state].writer == id; }
  bool has_experts() const { return std::ranges::any_of(nodes, &Node::is<Experts>); }
  bool has_normed_branches() const {
    return std::ranges::any_of(nodes, [&](const Node& node) { return adds_normed_branch(nodes, node); });
  }
  bool is_all_float() const {
    return std::ranges::count(weights, WeightFormat::Float, &Weight::format) == std::ssize(weights);
  }
  bool calibrated() const { return !nodes.front().range.empty(); }

  int size() const { return static_cast<int>(nodes.size()); }
  int layers() const { return nodes.back().layer; }
  int hidden_size() const { return nodes.front().width; }
  /// Of logits, that is the vocabulary.
  int output_width(size_t output = 0) const { return nodes[outputs[output].value].width; }
  int all_outputs_width() const {
    int width = 0;
    for (const Output& output : outputs) width += nodes[output.value].width;
    return width;
  }
  /// Whether it always takes `max_context` patches.
  bool has_fixed_tiles() const {
    const auto* patches = nodes[0].as<EmbedPatches>();
    return patches != nullptr && patches->places != kNoWeight && !patches->stretches;
  }
  /// The rows that make one row of the head.
  int merged_rows() const { return nodes[layer(layers()).first].as<SelectRows>()->merged; }
  WeightId embedding_table() const { return nodes[0].is<Embed>() ? nodes[0].as<Embed>()->table : kNoWeight; }
  WeightId head_weight() const { return weights_of(nodes.back().op).front(); }

  /// -1 is the embedding and layers() the head. The stream into a layer is the value before `first`.
  NodeSpan layer(int index) const;

  /// The nodes that read the value, in order.
  std::vector<ValueId> readers(ValueId value) const;
  std::vector<ValueId> attention_nodes() const;

  /// Lets go of the memory of a layer's mapped weights, for work that takes one layer at a time.
  void page_out(int index) const;
};

/// One expert of an Experts node as plain nodes, whose inputs count within the list. The first stands for the rows that
/// it gets.
std::vector<Node> expand_expert(const Graph& graph, const Node& node, int expert);

}  // namespace hexlm
