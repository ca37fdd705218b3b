#include "graph/graph.hpp"

namespace hexlm {
namespace {

void declare_input(Graph& graph, const Input& input) {
  const auto known = std::ranges::find(graph.inputs, input.name, &Input::name);
  if (known == graph.inputs.end()) return graph.inputs.push_back(input);
  if (*known != input) throw Error("an earlier node takes the input \"{}\" in another form", input.name);
}

/// Nodes that would keep the same keys and values share them.
StateId declare_state(Graph& graph, const Node& node, State state) {
  const auto is_shared = [&](const State& other) {
    const Node& writer = graph.nodes[other.writer];
    return node.is<Attention>() && writer.is<Attention>() && other.reach == state.reach &&
           node.as<Attention>()->kv_heads == writer.as<Attention>()->kv_heads &&
           std::equal(node.inputs.begin() + 1, node.inputs.end(), writer.inputs.begin() + 1);
  };
  const auto id = static_cast<StateId>(std::ranges::find_if(graph.states, is_shared) - graph.states.begin());
  state.writer = graph.size();
  if (id == std::ssize(graph.states)) graph.states.push_back(state);
  return id;
}

bool is_in_place(const Graph& graph, ValueId id) {
  const Node& node = graph.nodes[id];
  const Traits traits = traits_of(node.op);
  const int before = graph.nodes[id - 1].layer;
  const bool opens_layer = node.layer != before;
  if (opens_layer ? node.layer != before + 1 || graph.nodes[id - 1].width != graph.hidden_size() : id == 1)
    return false;
  if (node.is<Embed>() || node.is<EmbedPatches>()) return false;
  if (const auto* own = node.as<LookUp>()) {
    const WeightId table = graph.embedding_table();
    if (table == kNoWeight || graph.weights[own->table].rows / own->parts < graph.weights[table].rows) return false;
  }
  // A chunk at a time, only a state can show other rows.
  if (graph.has_states() && !traits.row_by_row && node.state == kNoState) return false;
  if (node.layer < graph.layers()) return !node.is<SelectRows>();
  const auto* select = node.as<SelectRows>();
  if (select == nullptr) return !opens_layer && traits.row_by_row && !traits.reads_graph_inputs;
  return select->merged == (graph.has_states() ? 1 : graph.merged_rows());
}

bool may_read(const Graph& graph, ValueId id, int operand) {
  const Node& node = graph.nodes[id];
  const ValueId input = node.inputs[operand];
  const int from = graph.nodes[input].layer;
  const bool is_stream = from < node.layer && graph.layer(from).end == input + 1;
  if (node.is<SelectRows>()) return is_stream;
  const bool is_shared = node.state != kNoState && !graph.writes_state(id) && operand > 0;
  return from == node.layer || is_shared ||
         ((input == 0 || (is_stream && from + 1 == node.layer)) && node.layer < graph.layers());
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& known) { return known.kName; }, op);
}

Traits traits_of(const Op& op) {
  return std::visit([](const auto& known) { return known.kTraits; }, op);
}

std::vector<WeightId> weights_of(const Op& op) {
  std::vector<WeightId> ids = std::visit([](const auto& known) { return known.weights(); }, op);
  std::erase(ids, kNoWeight);
  return ids;
}

bool any_reads(std::span<const Node> nodes, ValueId value) {
  return std::ranges::any_of(nodes, [&](const Node& node) { return std::ranges::count(node.inputs, value) > 0; });
}

bool adds_normed_branch(std::span<const Node> nodes, const Node& node) {
  return node.is<Add>() && nodes[node.inputs[1]].is<RmsNorm>();
}

ValueId Graph::add(Node node) {
  within(fmt::format("{} ({})", node.name, name_of(node.op)), [&] {
    ShapeRule rule{.graph = *this, .is_calibrated = !node.range.empty()};
    for (const ValueId input : node.inputs) {
      if (input < 0 || input >= size()) throw Error("its input %{} does not come before it", input);
      rule.widths.push_back(nodes[input].width);
    }
    node.width = std::visit([&](const auto& op) { return op.width(rule); }, node.op);
    for (const Input& input : rule.takes) declare_input(*this, input);
    node.state = rule.keeps ? declare_state(*this, node, *rule.keeps) : kNoState;
  });
  nodes.push_back(std::move(node));
  return size() - 1;
}

void Graph::set_nodes(std::vector<Node> all) {
  nodes.clear();
  inputs.clear();
  states.clear();
  for (Node& node : all) add(std::move(node));
}

ValueId Graph::insert_after(ValueId value, Node node) {
  for (Node& later : std::span(nodes).subspan(value + 1)) {
    for (ValueId& input : later.inputs) input += input >= value ? 1 : 0;
  }
  for (Output& output : outputs) output.value += output.value >= value ? 1 : 0;
  nodes.insert(nodes.begin() + value + 1, std::move(node));
  set_nodes(nodes);
  return value + 1;
}

void Graph::check_structure() const {
  if (size() < 3 || !(nodes[0].is<Embed>() || nodes[0].is<EmbedPatches>()) || nodes[0].layer != -1)
    throw Error("the graph does not start with an embedding");
  if (max_context < 1) throw Error("the graph's context is {} tokens", max_context);
  if (!std::ranges::is_sorted(nodes, {}, &Node::layer)) throw Error("the graph's layers are out of order");
  for (ValueId id = 1; id < size(); ++id) {
    const Node& node = nodes[id];
    if (!is_in_place(*this, id))
      throw Error("{} ({}) is out of place in layer {}", node.name, name_of(node.op), node.layer);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!may_read(*this, id, i))
        throw Error("{} reads {}, which lies outside its layer", node.name, nodes[node.inputs[i]].name);
    }
  }
  if (outputs.empty() || outputs[0].value != size() - 1) throw Error("the graph's first output is not its last node");
  for (const auto& [name, value, cap] : outputs) {
    if (value < layer(layers()).first || value >= size() || nodes[value].is<SelectRows>() || any_reads(nodes, value) ||
        std::ranges::count(outputs, value, &Output::value) + std::ranges::count(outputs, name, &Output::name) > 2)
      throw Error("the output \"{}\" is not a result of the head that serves nothing else", name);
  }
}

void Graph::require_logits() const {
  if (!is_embedder()) return;
  throw Error("this model is an embedder, which predicts no tokens")
      .with_hint("`hexlm embed` and /v1/embeddings give its vectors.")
      .with_kind(ErrorKind::Usage);
}

void Graph::check_token(Token token) const {
  if (embedding_table() == kNoWeight) return;
  const int known = weights[embedding_table()].rows;
  if (token >= 0 && token < known) return;
  throw Error("token {} is outside the model's vocabulary of {}", token, known)
      .with_hint("check that the tokenizer belongs to this model.");
}

NodeSpan Graph::layer(int index) const {
  const auto id_of = [&](auto position) { return static_cast<ValueId>(position - nodes.begin()); };
  return {id_of(std::ranges::lower_bound(nodes, index, {}, &Node::layer)),
          id_of(std::ranges::upper_bound(nodes, index, {}, &Node::layer))};
}

std::vector<ValueId> Graph::readers(ValueId value) const {
  std::vector<ValueId> ids;
  for (ValueId id = value + 1; id < size(); ++id) {
    if (std::ranges::count(nodes[id].inputs, value) > 0) ids.push_back(id);
  }
  return ids;
}

void Graph::page_out(int index) const {
  for (auto [id, end] = layer(index); id < end; ++id) {
    for (const WeightId weight : weights_of(nodes[id].op)) weights[weight].page_out();
  }
}

std::vector<ValueId> Graph::attention_nodes() const {
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < size(); ++id) {
    if (nodes[id].is<Attention>()) ids.push_back(id);
  }
  return ids;
}

}  // namespace hexlm
