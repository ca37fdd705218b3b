#include "formats/mllm/index.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr int kLargestBlockScale = 16;

/// A linear layer as mllm stores it for QNN: the weight of a 1×1 convolution, which has the inputs outermost.
struct ConvolutionWeight {
  int outputs = 0;
  int inputs = 0;
  int block = 0;
  Tensor values;
  Tensor block_scales;
  Tensor channel_scales;
  Tensor zero_points;

  IntegerMatrix integers() const;
  Tensor floats(Shape shape) const;
};

IntegerMatrix ConvolutionWeight::integers() const {
  IntegerMatrix matrix{.rows = outputs, .columns = inputs, .block = block};
  const auto stored = values.data.as<int8_t>();
  matrix.values.resize(stored.size());
  // Transposes a cache line's width of outputs at a time, so that each line is fetched once.
  const auto rows = static_cast<size_t>(outputs);
  const auto columns = static_cast<size_t>(inputs);
  for (size_t first = 0; first < rows; first += kAlignment) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = first; row < std::min(first + kAlignment, rows); ++row) {
        matrix.values[row * columns + column] = stored[column * rows + row];
      }
    }
  }
  if (block != 0) {
    for (int8_t& value : matrix.values)
      value = static_cast<int8_t>(((value & 15) ^ 8) - 8);  // extends the nibble's sign
  }
  const auto scales = block_scales.data.as<uint8_t>();
  matrix.block_scales.assign(scales.begin(), scales.end());
  matrix.channel_scales = to_floats(channel_scales);
  return matrix;
}

Tensor ConvolutionWeight::floats(Shape shape) const {
  const IntegerMatrix matrix = integers();
  Buffer buffer(matrix.values.size() * sizeof(float));
  const std::span<float> out = buffer.as<float>();
  const size_t run = block != 0 ? block : inputs;
  for (size_t first = 0; first < out.size(); first += run) {
    const size_t row = first / inputs;
    const int64_t factor = block != 0 ? matrix.block_scales[first / run] : 1;
    const int64_t zero = block != 0 ? 0 : zero_points.data.as<int32_t>()[row];
    for (size_t i = first; i < first + run; ++i) {
      out[i] = static_cast<float>((matrix.values[i] - zero) * factor) * matrix.channel_scales[row];
    }
  }
  return {DType::F32, std::move(shape), std::move(buffer).freeze()};
}

/// Takes one module's tensors out of the index.
class QuantizedModule {
 public:
  QuantizedModule(const std::string& name, MllmIndex& index) : name_(name), index_(index) {}

  Checkpoint::Entry take_entry(const Config& config) {
    const std::string_view type = index_.tensors.at(name_ + ".weight").type_name;
    if (type == "I8" && has("scale1")) return take_lpbq(config);
    if (type == "I8" && has("zero_point")) return take_int8();
    if (type == "U16") return take_uint16();
    throw Error("{}.weight is {}, and not in a form of mllm's export for QNN that hexlm reads", name_, type)
        .with_hint("start from the original checkpoint.");
  }

 private:
  bool has(const char* part) const { return index_.tensors.contains(name_ + "." + part); }

  Tensor take(const char* part, DType dtype, std::optional<int64_t> count = std::nullopt) {
    const auto node = index_.tensors.extract(name_ + "." + part);
    if (!node) throw Error("{}.weight is quantized, but {}.{} is missing", name_, name_, part);
    const MllmTensor& tensor = node.mapped();
    if (tensor.dtype != dtype) throw Error("{} is {}, but must be {}", node.key(), tensor.type_name, name_of(dtype));
    const int64_t found = element_count(tensor.shape);
    if (found == 0) throw Error("{} is empty", node.key());
    if (count && found != *count) throw Error("{} has {} values, but must have {}", node.key(), found, *count);
    return tensor.plain();
  }

  Tensor take_scales(const char* part, std::optional<int64_t> count = std::nullopt) {
    Tensor scales = take(part, DType::F32, count);
    for (const float scale : scales.data.as<float>()) {
      if (!std::isfinite(scale) || scale < 0) throw Error("{}.{} holds {}, which is no scale", name_, part, scale);
    }
    return scales;
  }

  /// The scales tell the number of outputs, which a file without shapes does not.
  ConvolutionWeight take_convolution(const char* scales) {
    ConvolutionWeight weight{.values = take("weight", DType::I8), .channel_scales = take_scales(scales)};
    const int64_t count = element_count(weight.values.shape);
    const int64_t outputs = element_count(weight.channel_scales.shape);
    const int64_t inputs = count / outputs;
    // Without shapes, a lone scale is one for the whole tensor, in a layout that nothing tells.
    const bool fits =
        index_.has_shapes ? weight.values.shape == Shape{1, 1, inputs, outputs} : outputs > 1 && count % outputs == 0;
    if (!fits || std::max(inputs, outputs) > INT32_MAX) {
      throw Error("{}.weight is {}, but the {} values of its {} imply [1, 1, inputs, {}]", name_,
                  format_shape(weight.values.shape), outputs, scales, outputs)
          .with_hint("start from the original checkpoint.");
    }
    weight.outputs = static_cast<int>(outputs);
    weight.inputs = static_cast<int>(inputs);
    return weight;
  }

  Checkpoint::Entry entry_of(const ConvolutionWeight& weight, std::string storage) const {
    const Shape shape = index_.has_shapes ? Shape{weight.outputs, weight.inputs} : weight.values.shape;
    return {shape, std::move(storage), [=] { return weight.floats(shape); }, [=] { return weight.integers(); }};
  }

  Checkpoint::Entry take_lpbq(const Config& config) {
    ConvolutionWeight weight = take_convolution("scale2");
    weight.block_scales = take("scale1", DType::U8);
    const auto scales = weight.block_scales.data.as<uint8_t>();
    const int64_t per_channel = std::ssize(scales) / weight.outputs;
    if (scales.size() % weight.outputs != 0 || weight.inputs % per_channel != 0) {
      throw Error("{}.scale1 has {} values, which fits no block size for {} outputs and {} inputs", name_,
                  scales.size(), weight.outputs, weight.inputs);
    }
    weight.block = static_cast<int>(weight.inputs / per_channel);

    // mllm itself believes the config, and then prints garbage.
    if (const int stated = config.get("linear_block_size", weight.block); stated != weight.block) {
      throw Error(
          "{} has {} scales per channel for {} inputs, so its block size is {}, but {} says linear_block_size = {}",
          name_, per_channel, weight.inputs, weight.block, config.source(), stated)
          .with_hint("set linear_block_size to {} or remove it, or quantize again with blocks of {}.", weight.block,
                     stated);
    }
    for (const int scale : scales) {
      if (scale < 1 || scale > kLargestBlockScale) {
        throw Error("{}.scale1 holds {}, but a block's scale is from 1 to {}", name_, scale, kLargestBlockScale);
      }
    }
    return entry_of(weight, fmt::format("LPBQ{}", weight.block));
  }

  Checkpoint::Entry take_int8() {
    ConvolutionWeight weight = take_convolution("scale");
    weight.zero_points = take("zero_point", DType::I32, weight.outputs);
    Checkpoint::Entry entry = entry_of(weight, "W8A16");
    const auto zeros = weight.zero_points.data.as<int32_t>();
    if (std::any_of(zeros.begin(), zeros.end(), [](int32_t zero) { return zero != 0; })) {
      entry.read_integers = nullptr;  // an IntegerMatrix is symmetric
    }
    return entry;
  }

  Checkpoint::Entry take_uint16() {
    const float scale = take_scales("scale", 1).data.as<float>()[0];
    const int64_t zero = take("zero_point", DType::I32, 1).data.as<int32_t>()[0];
    const MllmTensor weight = std::move(index_.tensors.extract(name_ + ".weight").mapped());
    const auto read = [=] {
      const Tensor stored = weight.plain();
      Buffer buffer(element_count(stored.shape) * sizeof(float));
      std::ranges::transform(stored.data.as<uint16_t>(), buffer.as<float>().begin(),
                             [&](uint16_t value) { return static_cast<float>(value - zero) * scale; });
      return Tensor{DType::F32, stored.shape, std::move(buffer).freeze()};
    };
    return {weight.shape, "U16", read};
  }

  const std::string& name_;
  MllmIndex& index_;
};

}  // namespace

Checkpoint::Entry take_qnn_weight(const std::string& module, MllmIndex& index, const Config& config) {
  return QuantizedModule(module, index).take_entry(config.text());
}

}  // namespace hexlm
