#include "npu/static_graph.hpp"

#include <array>

#include "base/error.hpp"

namespace hexlm {
namespace {

struct Extent {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t planes = 1;
  bool operator==(const Extent&) const = default;
};

Extent extent_of(const StaticTensor& tensor) { return {tensor.rows, tensor.columns, tensor.planes}; }

bool operands_fit(const StaticNode& node, const std::vector<Extent>& in, Extent out,
                  const std::vector<Weight>& weights) {
  const Extent one_row = {1, out.columns};
  const Extent one_plane = {out.rows / out.planes, out.columns};
  switch (node.op) {
    case HtpOp::Conv: {
      if (in.size() != 1 || node.weight < 0 || node.weight >= std::ssize(weights)) return false;
      const Weight& weight = weights[node.weight];
      return weight.format != WeightFormat::Float && out == Extent{in[0].rows, weight.rows} && in[0].planes == 1 &&
             in[0].columns >= weight.columns && in[0].columns <= weight.layout().padded_columns() &&
             (node.bias.empty() || std::ssize(node.bias) == weight.rows);
    }
    case HtpOp::MatMul:
    case HtpOp::MatMulTransposed: {
      if (in.size() != 2) return false;
      const int64_t depth = in[0].columns;
      const Extent b = node.op == HtpOp::MatMul ? Extent{out.planes * depth, out.columns, out.planes}
                                                : Extent{out.planes * out.columns, depth, out.planes};
      return in[0] == Extent{out.rows, depth, out.planes} && in[1] == b;
    }
    case HtpOp::MaskedSoftmax: return in == std::vector{out, out};
    case HtpOp::RmsNorm: return in == std::vector{out, one_row};
    case HtpOp::LayerNorm: return in == std::vector{out, one_row, one_row};
    case HtpOp::Add:
    case HtpOp::Multiply:
      return in.size() == 2 && in[0] == out && (in[1] == out || in[1] == one_row || in[1] == one_plane);
    case HtpOp::Slice:
      return in.size() == 1 && in[0].rows == out.rows && in[0].planes == 1 && node.first >= 0 &&
             node.first + out.columns <= in[0].columns;
    case HtpOp::Pick:
      return in.size() == 1 && out == Extent{out.rows, in[0].columns} && node.first >= 0 && node.first < in[0].rows &&
             node.first % (in[0].rows / in[0].planes) + out.rows <= in[0].rows / in[0].planes;
    case HtpOp::Stack: return std::ssize(in) == out.planes && std::ranges::count(in, one_plane) == out.planes;
    case HtpOp::JoinColumns:
    case HtpOp::JoinRows: {
      const auto along = node.op == HtpOp::JoinRows ? &Extent::rows : &Extent::columns;
      const auto across = node.op == HtpOp::JoinRows ? &Extent::columns : &Extent::rows;
      for (const Extent& part : in) {
        if (part.*across != out.*across || part.planes != 1) return false;
        out.*along -= part.*along;
      }
      return out.*along == 0;
    }
    case HtpOp::Softmax:
    case HtpOp::Sigmoid:
    case HtpOp::Gelu:
    case HtpOp::Convert: break;
  }
  return in == std::vector{out};
}

void check_tensor(const StaticTensor& tensor) {
  constexpr size_t kMaxElements = size_t{1} << 28;
  const bool has_values = tensor.constant.size() == 1 || tensor.constant.size() == tensor.size();
  if (tensor.rows < 1 || tensor.columns < 1 || tensor.planes < 1 || tensor.rows % tensor.planes != 0 ||
      tensor.size() > kMaxElements || (tensor.encoding.bits != 8 && tensor.encoding.bits != 16) ||
      has_values != (tensor.role == Role::Constant)) {
    throw Error("{} cannot be [{}, {}] of {} bits with {} constants", tensor.name, tensor.rows, tensor.columns,
                tensor.encoding.bits, tensor.constant.size());
  }
}

}  // namespace

std::string_view name_of(Role role) {
  return std::array{"input", "output", "internal", "constant"}.at(static_cast<size_t>(role));
}

std::string_view name_of(HtpOp op) {
  static constexpr std::array kNames = {
      "conv",         "matmul",    "matmul_transposed", "rms_norm", "layer_norm", "softmax", "sigmoid",
      "gelu",         "add",       "multiply",          "convert",  "slice",      "pick",    "stack",
      "join_columns", "join_rows", "masked_softmax"};
  return kNames.at(static_cast<size_t>(op));
}

std::vector<std::byte> StaticTensor::stored() const {
  std::vector<std::byte> result(bytes());
  encoding.encode(constant.size() == 1 ? std::vector(size(), constant[0]) : constant, result.data());
  return result;
}

std::string StaticGraph::label(const StaticNode& node) const {
  const std::string& own = tensors[node.output].name;
  const std::string& origin = origins.at(node.origin).name;
  return fmt::format("{} ({})", own.starts_with(origin) ? own : origin, name_of(node.op));
}

std::string StaticGraph::describe(const StaticNode& node) const {
  return fmt::format("layer {}, {}", node.layer, label(node));
}

const StaticGraph& find_graph(const std::vector<StaticGraph>& graphs, std::string_view name) {
  const auto found = std::ranges::find(graphs, name, &StaticGraph::name);
  if (found == graphs.end()) throw Error("the program launches the graph {}, which does not exist", name);
  return *found;
}

std::span<const StaticGraph> graphs_in(const std::vector<StaticGraph>& graphs, int binary) {
  return {std::ranges::lower_bound(graphs, binary, {}, &StaticGraph::binary),
          std::ranges::upper_bound(graphs, binary, {}, &StaticGraph::binary)};
}

void check_shapes(const StaticGraph& graph, const std::vector<Weight>& weights) {
  std::vector<bool> ready;
  for (const StaticTensor& tensor : graph.tensors) {
    check_tensor(tensor);
    ready.push_back(tensor.role == Role::Input || tensor.role == Role::Constant);
  }
  const auto exists = [&](TensorId id) { return id >= 0 && id < std::ssize(graph.tensors); };
  for (const StaticNode& node : graph.nodes) {
    if (!exists(node.output) || ready[node.output]) throw Error("{} cannot write tensor {}", graph.name, node.output);
    if (node.origin < 0 || node.origin >= std::ssize(graph.origins)) throw Error("{} lacks an origin", graph.name);
    std::vector<Extent> operands;
    std::string shapes;
    for (const TensorId input : node.inputs) {
      if (!exists(input) || !ready[input]) throw Error("{} reads tensor {} too early", graph.describe(node), input);
      operands.push_back(extent_of(graph.tensors[input]));
      shapes += fmt::format(" [{}, {}]", operands.back().rows, operands.back().columns);
    }
    const Extent out = extent_of(graph.tensors[node.output]);
    if (!operands_fit(node, operands, out, weights)) {
      throw Error("{} cannot make [{}, {}] from{}", graph.describe(node), out.rows, out.columns, shapes);
    }
    ready[node.output] = true;
  }
  if (const auto unwritten = std::find(ready.begin(), ready.end(), false); unwritten != ready.end()) {
    throw Error("{} never writes {}", graph.name, graph.tensors[unwritten - ready.begin()].name);
  }
}

}  // namespace hexlm
