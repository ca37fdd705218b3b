#include "compiler/writer.hpp"

namespace hexlm {

Encoding activation_encoding(Range range) {
  // A value that was always positive may still turn out a little negative.
  const float margin = (kHeadroom - 1) * (range.high - range.low) / 8;
  return Encoding::covering(
      {std::min(range.low * kHeadroom, range.low - margin), std::max(range.high * kHeadroom, range.high + margin)});
}

Encoding value_encoding(std::span<const Node> nodes, ValueId id) {
  const ValueId source = nodes[id].is<SelectRows>() ? nodes[id].inputs[0] : id;
  const auto is_its_sum = [&](const Node& node) {
    return adds_normed_branch(nodes, node) && (&node == &nodes[source] || std::ranges::count(node.inputs, source) > 0);
  };
  const auto is_its_linear = [&](const Node& node) { return node.is<Linear>() && node.inputs[0] == source; };
  const bool scales_floats = nodes[source].is<Scale>() && std::ranges::none_of(nodes, is_its_linear) &&
                             value_encoding(nodes, nodes[source].inputs[0]).is_fp16;
  return scales_floats || std::ranges::any_of(nodes, is_its_sum) ? kFp16Encoding : activation_encoding(nodes[id].range);
}

void StaticWriter::begin(const Node& node, ValueId id) {
  layer_ = node.layer;
  origin_ = static_cast<int>(graph_.origins.size());
  graph_.origins.push_back({node.name, id});
}

TensorId StaticWriter::declare(StaticTensor tensor) {
  graph_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph_.tensors.size()) - 1;
}

TensorId StaticWriter::input(const ProgramBuffer& buffer) {
  const auto found = std::ranges::find(graph_.tensors, buffer.name, &StaticTensor::name);
  if (found != graph_.tensors.end()) return static_cast<TensorId>(found - graph_.tensors.begin());
  const int planes = buffer.planes();
  return declare({buffer.name, Role::Input, planes * buffer.rows, buffer.columns, buffer.encoding, {}, planes});
}

TensorId StaticWriter::constant(std::string name, int rows, int columns, std::vector<float> values, Encoding encoding) {
  return declare({std::move(name), Role::Constant, rows, columns, encoding, std::move(values)});
}

TensorId StaticWriter::vector(std::string name, std::span<const float> values) {
  Range range;
  for (const float value : values) range.include(value);
  const size_t distinct = range.low == range.high ? 1 : values.size();
  return constant(std::move(name), 1, static_cast<int>(values.size()), {values.begin(), values.begin() + distinct},
                  Encoding::symmetric(range.peak()));
}

TensorId StaticWriter::emit(std::string name, StaticNode node, Encoding encoding, int columns) {
  const StaticTensor& first = graph_.tensors[node.inputs[0]];
  node.output = declare({std::move(name),
                         Role::Internal,
                         first.rows,
                         columns == 0 ? first.columns : columns,
                         encoding,
                         {},
                         first.planes});
  node.layer = layer_;
  node.origin = origin_;
  return graph_.nodes.emplace_back(std::move(node)).output;
}

TensorId StaticWriter::scale_columns(std::string name, TensorId x, std::span<const float> factors,
                                     const Encoding& of_factors, const Encoding& encoding) {
  std::vector<float> each(graph_.tensors[x].columns);
  for (size_t column = 0; column < each.size(); ++column) each[column] = factors[column * factors.size() / each.size()];
  const TensorId row = constant(name + ".factors", 1, graph_.tensors[x].columns, std::move(each), of_factors);
  return emit(std::move(name), {HtpOp::Multiply, {x, row}}, encoding);
}

TensorId StaticWriter::slice(std::string name, TensorId whole, int first, int columns) {
  if (columns == graph_.tensors[whole].columns) return whole;
  return emit(std::move(name), {.op = HtpOp::Slice, .inputs = {whole}, .first = first}, graph_.tensors[whole].encoding,
              columns);
}

TensorId StaticWriter::join_columns(std::string name, const Slices& parts) {
  if (parts.size() == 1) return parts[0];
  int columns = 0;
  for (const TensorId part : parts) columns += graph_.tensors[part].columns;
  return emit(std::move(name), {HtpOp::JoinColumns, parts}, graph_.tensors[parts[0]].encoding, columns);
}

TensorId StaticWriter::join_rows(std::string name, const Slices& parts) {
  if (parts.size() == 1) return parts[0];
  const TensorId joined = emit(std::move(name), {HtpOp::JoinRows, parts}, graph_.tensors[parts[0]].encoding);
  for (const TensorId part : std::span(parts).subspan(1)) graph_.tensors[joined].rows += graph_.tensors[part].rows;
  return joined;
}

TensorId StaticWriter::stack(std::string name, const Slices& planes) {
  if (planes.size() == 1) return planes[0];
  const TensorId stacked = emit(std::move(name), {HtpOp::Stack, planes}, graph_.tensors[planes[0]].encoding);
  graph_.tensors[stacked].planes = static_cast<int>(planes.size());
  graph_.tensors[stacked].rows *= graph_.tensors[stacked].planes;
  return stacked;
}

TensorId StaticWriter::pick(std::string name, TensorId whole, int first, int rows) {
  if (rows == graph_.tensors[whole].rows) return whole;
  const TensorId picked =
      emit(std::move(name), {.op = HtpOp::Pick, .inputs = {whole}, .first = first}, graph_.tensors[whole].encoding);
  graph_.tensors[picked].planes = 1;
  graph_.tensors[picked].rows = rows;
  return picked;
}

void StaticWriter::expose(TensorId id, std::string name) {
  if (graph_.tensors[id].role != Role::Internal) return;
  graph_.tensors[id].role = Role::Output;
  graph_.tensors[id].name = std::move(name);
}

}  // namespace hexlm
