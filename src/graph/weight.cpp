#include "graph/weight.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

constexpr std::array kFormatNames = {"float", "int8", "lpbq16", "lpbq32"};

/// The weights of inputs that share a line in LPBQ, and two lines in int8.
using Octet = std::array<int8_t, 8>;
constexpr int kOctet = sizeof(Octet);

/// One output channel's 4 bytes in each line of its tile.
template <class Byte>
class Lane {
 public:
  Lane(Byte* tiles, const TileLayout& layout, int row)
      : layout_(layout),
        first_(tiles + row / TileLayout::kChannels * layout.tile_bytes() +
               row % TileLayout::kChannels * TileLayout::kLaneBytes) {}

  float channel_scale() const { return std::bit_cast<float>(word(0)); }
  int block_scale(int input) const {
    return layout_.block == 0 ? 1 : static_cast<int>(word(layout_.scale_line(input)) >> scale_shift(input) & 15) + 1;
  }
  Octet octet(int input) const {
    const size_t line = layout_.weight_line(input);
    const uint64_t low = word(line);
    if (layout_.block == 0)
      return std::bit_cast<Octet>((low | uint64_t{word(line + TileLayout::kLineBytes)} << 32) ^ 128 * kEachByte);
    const uint64_t nibbles = (low | low << 28) & 15 * kEachByte;
    return std::bit_cast<Octet>((nibbles + 120 * kEachByte) ^ 128 * kEachByte);  // minus 8, with no borrow
  }

  void set_channel_scale(float scale) const { set_word(0, std::bit_cast<uint32_t>(scale)); }
  void set_block_scale(int input, uint32_t scale) const {  // expects zeroed memory
    const size_t line = layout_.scale_line(input);
    set_word(line, word(line) | (scale - 1) << scale_shift(input));
  }
  void set_octet(int input, Octet weights) const {
    const size_t line = layout_.weight_line(input);
    const uint64_t stored = std::bit_cast<uint64_t>(weights) ^ (layout_.block == 0 ? 128 : 8) * kEachByte;
    const uint64_t nibbles = stored & 15 * kEachByte;
    set_word(line, layout_.block == 0 ? stored : nibbles | nibbles >> 28);
    if (layout_.block == 0) set_word(line + TileLayout::kLineBytes, stored >> 32);
  }

 private:
  static constexpr uint64_t kEachByte = 0x0101010101010101;

  int scale_shift(int input) const { return input / layout_.block % TileLayout::kSpanBlocks * 4; }
  uint32_t word(size_t line) const {
    uint32_t value = 0;
    std::memcpy(&value, first_ + line, sizeof(value));
    return value;
  }
  void set_word(size_t line, uint32_t value) const { std::memcpy(first_ + line, &value, sizeof(value)); }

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
  const std::span values = std::span(matrix.values).subspan(static_cast<size_t>(row) * matrix.columns, matrix.columns);
  for (int input = 0; input < matrix.columns; input += kOctet) {
    Octet weights{};
    if (input + kOctet <= matrix.columns) {
      std::memcpy(weights.data(), &values[input], kOctet);
    } else {
      std::ranges::copy(values.subspan(input), weights.begin());
    }
    lane.set_octet(input, weights);
  }
  if (matrix.block == 0) return;
  const auto wide = std::ranges::find_if(values, [](int8_t value) { return value < -8 || value > 7; });
  if (wide != values.end()) throw Error("{}: channel {} has the weight {}, but int4 holds -8 to 7", name, row, *wide);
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
  for (int input = 0; input < columns; input += kOctet) {
    const Octet weights = lane.octet(input);
    const int block_scale = lane.block_scale(input);
    for (int i = 0; i < std::min(kOctet, columns - input); ++i)
      out[input + i] = static_cast<float>(weights[i] * block_scale) * scale;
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
    for (int input = padding ? 0 : round_up(matrix.columns, kOctet); input < layout.padded_columns(); input += kOctet)
      lane.set_octet(input, {});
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
  matrix.values.resize(static_cast<size_t>(weight.rows) * weight.columns + kOctet);
  for (int row = 0; row < weight.rows; ++row) {
    const auto lane = lane_of(weight, row);
    int8_t* values = &matrix.values[static_cast<size_t>(row) * weight.columns];
    for (int input = 0; input < weight.columns; input += kOctet)
      std::memcpy(values + input, lane.octet(input).data(), kOctet);  // the next row overwrites any padding
    for (int input = 0; matrix.block != 0 && input < weight.columns; input += matrix.block) {
      matrix.block_scales.push_back(lane.block_scale(input));
    }
  }
  matrix.values.resize(matrix.values.size() - kOctet);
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
