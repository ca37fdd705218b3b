#include "graph/weight.hpp"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

constexpr std::array kFormatNames = {"float", "int8", "lpbq16", "lpbq32"};

/// One output channel's 4 bytes in each line of its tile.
template <class Byte>
class Lane {
 public:
  Lane(Byte* tiles, const TileLayout& layout, int row)
      : layout_(layout),
        first_(tiles + row / TileLayout::kChannels * layout.tile_bytes() +
               row % TileLayout::kChannels * TileLayout::kLaneBytes) {}

  float channel_scale() const {
    float scale = 0;
    std::memcpy(&scale, first_, sizeof(scale));
    return scale;
  }
  int weight(int input) const {
    return layout_.block == 0 ? weight_byte(input) - 128 : (weight_byte(input) >> weight_shift(input) & 15) - 8;
  }
  int block_scale(int input) const {
    return layout_.block == 0 ? 1 : (scale_byte(input) >> scale_shift(input) & 15) + 1;
  }

  // The setters expect zeroed memory.
  void set_channel_scale(float scale) const { std::memcpy(first_, &scale, sizeof(scale)); }
  void set_weight(int input, int value) const {
    weight_byte(input) |= layout_.block == 0 ? value + 128 : (value + 8) << weight_shift(input);
  }
  void set_block_scale(int input, int scale) const { scale_byte(input) |= (scale - 1) << scale_shift(input); }

 private:
  int block_in_span(int input) const { return input / layout_.block % TileLayout::kSpanBlocks; }
  Byte& weight_byte(int input) const { return first_[layout_.weight_line(input) + input % 4]; }
  Byte& scale_byte(int input) const { return first_[layout_.scale_line(input) + block_in_span(input) / 2]; }
  static int weight_shift(int input) { return input & 4; }
  int scale_shift(int input) const { return block_in_span(input) % 2 * 4; }

  TileLayout layout_;
  Byte* first_;
};

Lane<const uint8_t> lane_of(const Weight& weight, int row) {
  return {weight.data.data.as<uint8_t>().data(), weight.layout(), row};
}

WeightFormat format_for_block(const std::string& name, int block) {
  if (block == 0) return WeightFormat::Int8;
  if (block == 16) return WeightFormat::Lpbq16;
  if (block == 32) return WeightFormat::Lpbq32;
  throw Error("{} has blocks of {} inputs, but LPBQ blocks must have 16 or 32", name, block);
}

void pack_row(const std::string& name, const IntegerMatrix& matrix, int row, const Lane<uint8_t>& lane) {
  const float channel_scale = matrix.channel_scales[row];
  if (!std::isfinite(channel_scale)) throw Error("{}: the scale of channel {} is {}", name, row, channel_scale);
  lane.set_channel_scale(channel_scale);
  const int8_t* values = &matrix.values[static_cast<size_t>(row) * matrix.columns];
  for (int input = 0; input < matrix.columns; ++input) {
    if (matrix.block != 0 && (values[input] < -8 || values[input] > 7)) {
      throw Error("{}: channel {} has the weight {}, but int4 holds -8 to 7", name, row, values[input]);
    }
    lane.set_weight(input, values[input]);
  }
  if (matrix.block == 0) return;
  const int blocks = ceil_div(matrix.columns, matrix.block);
  for (int block = 0; block < blocks; ++block) {
    const int scale = matrix.block_scales[static_cast<size_t>(row) * blocks + block];
    if (scale < 1 || scale > 16) throw Error("{}: channel {} has the block scale {}, not 1 to 16", name, row, scale);
    lane.set_block_scale(block * matrix.block, scale);
  }
}

}  // namespace

std::string_view name_of(WeightFormat format) { return kFormatNames.at(static_cast<size_t>(format)); }

WeightFormat weight_format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormatNames, name);
  if (found != kFormatNames.end()) return static_cast<WeightFormat>(found - kFormatNames.begin());
  throw Error("\"{}\" is no weight format; there are {}", name,
              format_list({kFormatNames.begin(), kFormatNames.end()}));
}

void Weight::read_row(int row, std::span<float> out) const {
  if (format == WeightFormat::Float) {
    to_floats(data.dtype, data.data.data() + static_cast<size_t>(row) * columns * size_of(data.dtype),
              out.first(columns));
    return;
  }
  const auto lane = lane_of(*this, row);
  const float scale = lane.channel_scale();
  for (int input = 0; input < columns; ++input) {
    out[input] = static_cast<float>(lane.weight(input) * lane.block_scale(input)) * scale;
  }
}

Matrix Weight::to_matrix() const {
  Matrix matrix(rows, columns);
  for (int row = 0; row < rows; ++row) read_row(row, matrix.row(row));
  page_out();
  return matrix;
}

std::vector<float> Weight::channel_scales() const {
  std::vector<float> scales(rows);
  for (int row = 0; row < rows; ++row) scales[row] = lane_of(*this, row).channel_scale();
  return scales;
}

Weight float_weight(std::string name, const Matrix& matrix) {
  return {std::move(name), matrix.rows, matrix.columns, WeightFormat::Float, tensor_of(matrix)};
}

Weight pack_weight(std::string name, const IntegerMatrix& matrix) {
  const WeightFormat format = format_for_block(name, matrix.block);
  const TileLayout layout{matrix.rows, matrix.columns, matrix.block};
  Buffer tiles(layout.bytes());
  for (int row = 0; row < layout.tiles() * TileLayout::kChannels; ++row) {
    const Lane<uint8_t> lane(tiles.as<uint8_t>().data(), layout, row);
    const bool padding = row >= matrix.rows;
    if (!padding) pack_row(name, matrix, row, lane);
    for (int input = padding ? 0 : matrix.columns; input < layout.padded_columns(); ++input) lane.set_weight(input, 0);
  }
  const Shape shape = {layout.tiles(), static_cast<int64_t>(layout.tile_bytes())};
  return {std::move(name), matrix.rows, matrix.columns, format, {DType::U8, shape, std::move(tiles).freeze()}};
}

IntegerMatrix unpack_weight(const Weight& weight) {
  IntegerMatrix matrix;
  matrix.rows = weight.rows;
  matrix.columns = weight.columns;
  matrix.block = block_of(weight.format);
  matrix.channel_scales = weight.channel_scales();
  matrix.values.reserve(static_cast<size_t>(weight.rows) * weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    const auto lane = lane_of(weight, row);
    for (int input = 0; input < weight.columns; ++input) matrix.values.push_back(lane.weight(input));
    for (int input = 0; matrix.block != 0 && input < weight.columns; input += matrix.block) {
      matrix.block_scales.push_back(lane.block_scale(input));
    }
  }
  return matrix;
}

void check_weight_data(const Weight& weight) {
  const DType dtype = weight.data.dtype;
  const bool tiled = weight.format != WeightFormat::Float;
  const bool matrix_type = dtype == DType::F16 || dtype == DType::BF16;
  if (tiled ? dtype != DType::U8 : dtype != DType::F32 && !(matrix_type && weight.rows > 1)) {
    throw Error("{} is {}, which does not go with the format {}", weight.name, name_of(dtype), name_of(weight.format));
  }
  const size_t expected = tiled ? weight.layout().bytes() : size_of(dtype) * weight.rows * weight.columns;
  if (weight.data.data.size() != expected) {
    throw Error("{} has {} bytes, but [{}, {}] as {} takes {}", weight.name, weight.data.data.size(), weight.rows,
                weight.columns, name_of(weight.format), expected);
  }
  if (tiled && reinterpret_cast<uintptr_t>(weight.data.data.data()) % kAlignment != 0) {
    throw Error("{} does not start on a multiple of {} bytes", weight.name, kAlignment);
  }
}

}  // namespace hexlm
