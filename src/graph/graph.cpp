#include "graph/graph.hpp"

#include <array>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "base/strings.hpp"
#include "graph/shapes.hpp"

namespace hexlm {
namespace {

bool suits_kind(const Node& node, bool in_tower) {
  if (const auto* attention = node.as<Attention>()) return attention->causal != in_tower;
  if (const auto* select = node.as<SelectRows>()) return in_tower || select->merged == 1;
  return !in_tower || node.as<Experts>() == nullptr;
}

}  // namespace

std::string_view name_of(Nonlinearity nonlinearity) {
  return std::array{"silu", "gelu", "gelu_tanh", "quick_gelu"}.at(static_cast<size_t>(nonlinearity));
}

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& known) { return known.kName; }, op);
}

RowSpan rows_seen(const Attention& op, int row, std::span<const Position> positions) {
  if (op.causal) return {op.window == 0 ? 0 : std::max(0, row + 1 - op.window), row + 1};
  if (op.window == 0) return {0, static_cast<int>(positions.size())};
  const auto window_of = [](const Position& position) { return position[0]; };
  return {static_cast<int>(std::ranges::lower_bound(positions, positions[row][0], {}, window_of) - positions.begin()),
          static_cast<int>(std::ranges::upper_bound(positions, positions[row][0], {}, window_of) - positions.begin())};
}

std::vector<WeightId> weights_of(const Op& op) {
  std::vector<WeightId> ids;
  std::visit(Overloaded{
                 [&](const Embed& embed) { ids = {embed.table}; },
                 [&](const EmbedPatches& embed) {
                   ids = {embed.weight, embed.bias, embed.places};
                 },
                 [&](const Linear& linear) {
                   ids = {linear.weight, linear.bias};
                 },
                 [&](const RmsNorm& norm) { ids = {norm.gain}; },
                 [&](const LayerNorm& norm) {
                   ids = {norm.gain, norm.bias};
                 },
                 [&](const Experts& mixture) {
                   for (const Expert& expert : mixture.experts)
                     ids.insert(ids.end(), {expert.gate, expert.up, expert.down});
                 },
                 [](const auto&) {},
             },
             op);
  std::erase(ids, kNoWeight);
  return ids;
}

ValueId Graph::add(Node node) {
  try {
    node.width = infer_width(*this, node);
  } catch (const Error& error) {
    throw error.within(fmt::format("{} ({})", node.name, name_of(node.op)));
  }
  nodes.push_back(std::move(node));
  return size() - 1;
}

ValueId Graph::insert_after(ValueId value, Node node) {
  std::vector<Node> later(nodes.begin() + value + 1, nodes.end());
  nodes.resize(value + 1);
  const ValueId inserted = add(std::move(node));
  for (Node& moved : later) {
    for (ValueId& input : moved.inputs) input += input >= value ? 1 : 0;
    add(std::move(moved));
  }
  return inserted;
}

void Graph::check_structure() const {
  if (size() < 3 || !nodes[0].inputs.empty() || nodes[0].layer != -1) {
    throw Error("the graph does not start with an embedding");
  }
  if (max_context < 1) throw Error("the graph's context is {} tokens", max_context);
  ValueId stream = 0;
  for (ValueId id = 1; id < size(); ++id) {
    const Node& node = nodes[id];
    const bool opens_layer = node.layer != nodes[id - 1].layer;
    if (opens_layer) stream = id - 1;
    const bool in_order = opens_layer ? node.layer == nodes[id - 1].layer + 1 : id > 1;
    const bool in_head = node.layer == layers();
    const bool needs_all_rows = node.as<Attention>() != nullptr || node.as<Rope>() != nullptr;
    if (!in_order || node.inputs.empty() || (in_head && needs_all_rows) || !suits_kind(node, is_tower()) ||
        (node.as<SelectRows>() != nullptr) != (opens_layer && in_head) || nodes[stream].width != hidden_size()) {
      throw Error("{} ({}) is out of place in layer {}", node.name, name_of(node.op), node.layer);
    }
    for (const ValueId input : node.inputs) {
      if (input < stream + (in_head && !opens_layer ? 1 : 0)) {
        throw Error("{} reads {}, which lies outside its layer", node.name, nodes[input].name);
      }
    }
  }
}

void Graph::check_token(Token token) const {
  if (is_tower()) return;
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
  for (ValueId id = value + 1; id < size() && nodes[id].layer <= nodes[value].layer + 1; ++id) {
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
    if (nodes[id].as<Attention>() != nullptr) ids.push_back(id);
  }
  return ids;
}

}  // namespace hexlm
