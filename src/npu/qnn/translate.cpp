#include "npu/qnn/context.hpp"

#include <bit>
#include <cstdlib>
#include <map>

#include "base/error.hpp"
#include "base/functional.hpp"

namespace hexlm::qnn {
namespace {

constexpr uint32_t kPlaneAxis = 1;
constexpr uint32_t kRowAxis = 2;  // a matrix is [1, 1, rows, columns]: NHWC, one pixel high
constexpr uint32_t kColumnAxis = 3;

using Dims = std::vector<uint32_t>;

Dims dims_of(uint32_t rows, uint32_t columns, uint32_t planes = 1) { return {1, planes, rows / planes, columns}; }

Quantization quantized(Quantization::Kind kind) {
  Quantization quantization;
  quantization.defined = 1;
  quantization.kind = kind;
  return quantization;
}

Quantization per_axis(int axis, const std::vector<ScaleOffset>& pairs) {
  Quantization quantization = quantized(Quantization::Kind::PerAxis);
  quantization.per_axis = {axis, static_cast<uint32_t>(pairs.size()), pairs.data()};
  return quantization;
}

Parameter scalar(const char* name, DataType type, uint32_t bits) {
  Parameter parameter;
  parameter.name = name;
  parameter.scalar = {static_cast<uint64_t>(type), bits};
  return parameter;
}

Parameter real(const char* name, float value) { return scalar(name, DataType::F32, std::bit_cast<uint32_t>(value)); }

/// A 4-bit value times its block's scale always fits 8 bits.
void multiply_blocks_out(IntegerMatrix& matrix) {
  if (matrix.block == 0) return;
  const size_t blocks = ceil_div(matrix.columns, matrix.block);
  for (size_t row = 0; row < static_cast<size_t>(matrix.rows); ++row) {
    for (int column = 0; column < matrix.columns; ++column) {
      int8_t& value = matrix.values[row * matrix.columns + column];
      value = static_cast<int8_t>(value * matrix.block_scales[row * blocks + column / matrix.block]);
    }
  }
  matrix.block = 0;
}

class Translator {
 public:
  Translator(const StaticGraph& graph, const std::vector<Weight>& weights, const Backend& backend, Handle target)
      : graph_(graph), weights_(weights), backend_(backend), target_(target) {}

  GraphSignature run() {
    GraphSignature signature{graph_.name};
    std::vector<bool> is_gain(graph_.tensors.size());
    for (const StaticNode& node : graph_.nodes) {
      if (node.op != HtpOp::RmsNorm && node.op != HtpOp::LayerNorm) continue;
      for (const TensorId input : std::span(node.inputs).subspan(1)) is_gain[input] = true;
    }
    for (const StaticTensor& tensor : graph_.tensors) {
      records_.push_back(declare(tensor, is_gain[records_.size()]));
      if (tensor.role == Role::Input) signature.inputs.push_back(TensorSignature::of(records_.back()));
      if (tensor.role == Role::Output) signature.outputs.push_back(TensorSignature::of(records_.back()));
    }
    lasting_ = storage_.size();
    for (const StaticNode& node : graph_.nodes) {
      within(graph_.describe(node), [&] { add(node); });
      storage_.resize(lasting_);  // QNN has copied the node's weights
    }
    return signature;
  }

 private:
  template <class T>
  const T& keep(T value) {
    const auto kept = std::make_shared<T>(std::move(value));
    storage_.push_back(kept);
    return *kept;
  }

  TensorRecord create(const std::string& name, TensorRole role, DataType type, const Dims& dims,
                      const Quantization& quantization, std::span<const std::byte> data) {
    TensorRecord record;
    record.name = keep(name).c_str();
    record.role = role;
    record.type = type;
    record.quantization = quantization;
    record.rank = dims.size();
    record.dims = keep(dims).data();
    // A phone passes handles. For a graph that is compiled for plain buffers, QNN sets aside memory to copy them into.
    record.is_registered = role == TensorRole::Input || role == TensorRole::Output ? 1 : 0;
    record.data = data.data();
    record.data_bytes = data.size();
    backend_.call(kTensorCreate, target_, &record);
    return record;
  }

  template <class T>
  TensorRecord create_static(const std::string& name, DataType type, const Dims& dims, std::vector<T> values,
                             const Quantization& quantization = {}) {
    return create(name, TensorRole::Static, type, dims, quantization,
                  std::as_bytes(std::span(keep(std::move(values)))));
  }

  TensorRecord declare(const StaticTensor& tensor, bool as_vector) {
    Quantization quantization = quantized(Quantization::Kind::PerTensor);
    quantization.per_tensor = {tensor.encoding.scale, -tensor.encoding.zero};
    if (tensor.encoding.is_fp16) quantization = {};
    const DataType type = data_type_of(tensor.encoding);
    const Dims dims =
        as_vector ? Dims{static_cast<uint32_t>(tensor.columns)} : dims_of(tensor.rows, tensor.columns, tensor.planes);
    if (tensor.role == Role::Constant) return create_static(tensor.name, type, dims, tensor.stored(), quantization);
    const TensorRole role = tensor.role == Role::Input    ? TensorRole::Input
                            : tensor.role == Role::Output ? TensorRole::Output
                                                          : TensorRole::Internal;
    return create(tensor.name, role, type, dims, quantization, {});
  }

  Parameter array(const StaticNode& node, const char* name, DataType type, const Dims& dims,
                  std::vector<int32_t> values) {
    Parameter parameter;
    parameter.is_tensor = 1;
    parameter.name = name;
    parameter.tensor = create_static(name_of(node) + ":" + name, type, dims, std::move(values));
    return parameter;
  }

  /// QNN's log names it so.
  std::string name_of(const StaticNode& node) const {
    return node.op == HtpOp::Conv ? graph_.origins[node.origin].name + ":conv" : graph_.tensors[node.output].name;
  }

  /// The weight as [1, 1, In, Out] with a byte for each value, and the bias.
  void add_conv_operands(const StaticNode& node, std::vector<TensorRecord>& inputs) {
    const StaticTensor& x = graph_.tensors[node.inputs[0]];
    IntegerMatrix matrix = unpack_weight(weights_[node.weight]);
    if (node.as_int8) multiply_blocks_out(matrix);
    const size_t channels = matrix.rows;
    std::vector<int8_t> values(x.columns * channels);
    for (size_t first = 0; first < channels; first += kAlignment) {  // a cache line of channels at a time
      for (size_t input = 0; input < static_cast<size_t>(matrix.columns); ++input) {
        for (size_t channel = first; channel < std::min(channels, first + kAlignment); ++channel) {
          values[input * channels + channel] = matrix.values[channel * matrix.columns + input];
        }
      }
    }
    const auto scales_times = [&](float factor) -> const std::vector<ScaleOffset>& {
      return keep(map_to_vector(matrix.channel_scales, [&](float scale) { return ScaleOffset{scale * factor, 0}; }));
    };
    const std::vector<ScaleOffset>& scales = scales_times(1);
    const Quantization quantization =
        matrix.block == 0 ? per_axis(kColumnAxis, scales) : blockwise(matrix, x.columns, scales);
    inputs.push_back(create_static(name_of(node) + ":weight", DataType::SignedQ8, dims_of(x.columns, matrix.rows),
                                   std::move(values), quantization));
    if (node.bias.empty()) return;
    inputs.push_back(create_static(name_of(node) + ":bias", DataType::SignedQ32, {static_cast<uint32_t>(channels)},
                                   node.bias, per_axis(0, scales_times(x.encoding.scale))));
  }

  Quantization blockwise(const IntegerMatrix& matrix, int padded_inputs, const std::vector<ScaleOffset>& scales) {
    const size_t blocks = ceil_div(matrix.columns, matrix.block);
    const size_t padded_blocks = ceil_div(padded_inputs, matrix.block);
    std::vector<uint8_t> block_scales(matrix.rows * padded_blocks, 1);
    for (int row = 0; row < matrix.rows; ++row) {
      std::copy_n(&matrix.block_scales[row * blocks], blocks, &block_scales[row * padded_blocks]);
    }
    Quantization quantization = quantized(Quantization::Kind::Blockwise);
    quantization.blockwise = &keep(BlockExpansion{.axis = kColumnAxis,
                                                  .pairs = scales.data(),
                                                  .blocks_per_channel = static_cast<uint32_t>(padded_blocks),
                                                  .block_scales = keep(std::move(block_scales)).data()});
    return quantization;
  }

  struct Spelling {
    const char* type;
    std::vector<Parameter> parameters;
  };

  Spelling slice(const StaticNode& node, int first_row, int column) {
    const StaticTensor& in = graph_.tensors[node.inputs[0]];
    const StaticTensor& out = graph_.tensors[node.output];
    const auto [plane, row] = std::div(first_row, in.rows / in.planes);
    return {"StridedSlice",
            {array(node, "ranges", DataType::I32, {4, 3},
                   {0, 1, 1, plane, plane + 1, 1, row, row + out.rows, 1, column, column + out.columns, 1})}};
  }

  Spelling spell(const StaticNode& node) {
    switch (node.op) {
      case HtpOp::Conv:
        return {"Conv2d",
                {array(node, "stride", DataType::U32, {2}, {1, 1}),
                 array(node, "pad_amount", DataType::U32, {2, 2}, {0, 0, 0, 0})}};
      case HtpOp::MatMul: return {"MatMul"};
      case HtpOp::MatMulTransposed: return {"MatMul", {scalar("transpose_in1", DataType::Bool, 1)}};
      case HtpOp::RmsNorm:
      case HtpOp::LayerNorm:
        return {node.op == HtpOp::RmsNorm ? "RmsNorm" : "LayerNorm",
                {real("epsilon", node.factor), array(node, "axes", DataType::U32, {1}, {kColumnAxis})}};
      case HtpOp::Softmax:
      case HtpOp::MaskedSoftmax:
        return {"Softmax", {scalar("axis", DataType::U32, kColumnAxis), real("beta", node.factor)}};
      case HtpOp::Sigmoid: return {"Sigmoid"};
      case HtpOp::Gelu: return {"Gelu"};
      case HtpOp::Add: return {"ElementWiseAdd"};
      case HtpOp::Multiply: return {"ElementWiseMultiply"};
      case HtpOp::Convert:
        if (graph_.tensors[node.output].encoding.is_fp16) return {"Dequantize"};
        return {graph_.tensors[node.inputs[0]].encoding.is_fp16 ? "Quantize" : "Convert"};
      case HtpOp::Slice: return slice(node, 0, node.first);
      case HtpOp::Pick: return slice(node, node.first, 0);
      case HtpOp::Stack: return {"Concat", {scalar("axis", DataType::U32, kPlaneAxis)}};
      case HtpOp::JoinColumns: return {"Concat", {scalar("axis", DataType::U32, kColumnAxis)}};
      case HtpOp::JoinRows: return {"Concat", {scalar("axis", DataType::U32, kRowAxis)}};
    }
    throw Error("there is no op number {}", static_cast<int>(node.op));
  }

  /// Select(mask = 0, x, the row's least x less a lot). The compiler knows this pattern, and fuses it with a softmax.
  TensorRecord masked_scores(const StaticNode& node) {
    const StaticTensor& x = graph_.tensors[node.inputs[0]];
    const auto step = [&](std::string_view what, const Spelling& spelling, const std::vector<TensorRecord>& inputs,
                          int columns, bool is_bool = false) {
      const std::string name = fmt::format("{}.{}", name_of(node), what);
      const TensorRecord output =
          is_bool ? create(name, TensorRole::Internal, DataType::Bool, dims_of(x.rows, columns, x.planes), {}, {})
                  : declare({name, Role::Internal, x.rows, columns, x.encoding, {}, x.planes}, false);
      add_op(name, spelling, inputs, output);
      return output;
    };
    const auto number = [&](std::string_view what, float value, const Encoding& encoding) {
      return declare({fmt::format("{}.{}", name_of(node), what), Role::Constant, 1, 1, encoding, {value}}, false);
    };
    const TensorId mask = node.inputs[1];
    if (!conditions_.contains(mask)) {
      const TensorRecord zero = number("zero", 0, graph_.tensors[mask].encoding);
      conditions_[mask] = step("is_seen", {"ElementWiseEqual"}, {records_[mask], zero}, x.columns, /*is_bool=*/true);
      lasting_ = storage_.size();
    }
    const float depth = x.encoding.range().low - x.encoding.range().high;
    const Spelling reduce = {
        "ReduceMin", {array(node, "axes", DataType::U32, {1}, {kColumnAxis}), scalar("keep_dims", DataType::Bool, 1)}};
    const TensorRecord least = step("least", reduce, {records_[node.inputs[0]]}, 1);
    const TensorRecord floor =
        step("floor", {"ElementWiseAdd"}, {least, number("depth", depth, Encoding::covering({depth, 0}))}, 1);
    return step("masked", {"ElementWiseSelect"}, {conditions_[mask], records_[node.inputs[0]], floor}, x.columns);
  }

  void add(const StaticNode& node) {
    std::vector<TensorRecord> inputs = map_to_vector(node.inputs, [&](TensorId input) { return records_[input]; });
    if (node.op == HtpOp::Conv) add_conv_operands(node, inputs);
    if (node.op == HtpOp::MaskedSoftmax) inputs = {masked_scores(node)};
    add_op(name_of(node), spell(node), inputs, records_[node.output]);
  }

  void add_op(const std::string& name, const Spelling& spelling, const std::vector<TensorRecord>& inputs,
              const TensorRecord& output) {
    const OpConfig op{.name = keep(name).c_str(),
                      .type = spelling.type,
                      .parameter_count = spelling.parameters.size(),
                      .parameters = spelling.parameters.data(),
                      .input_count = inputs.size(),
                      .inputs = inputs.data(),
                      .output_count = 1,
                      .outputs = &output};
    // The graph would take a node that the validator refuses, and compute wrong numbers with it.
    backend_.call(kValidateOp, backend_.handle(), op);
    backend_.call(kAddNode, target_, op);
  }

  const StaticGraph& graph_;
  const std::vector<Weight>& weights_;
  const Backend& backend_;
  Handle target_;
  std::vector<TensorRecord> records_;
  std::vector<std::shared_ptr<const void>> storage_;  // what the records point to
  size_t lasting_ = 0;                                // how much of that later nodes still need
  std::map<TensorId, TensorRecord> conditions_;       // by mask
};

}  // namespace

GraphSignature translate(const StaticGraph& graph, const std::vector<Weight>& weights, const Backend& backend,
                         Handle target) {
  check_shapes(graph, weights);
  return Translator(graph, weights, backend, target).run();
}

}  // namespace hexlm::qnn
