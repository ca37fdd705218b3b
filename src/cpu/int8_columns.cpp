#include "cpu/int8_columns.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/machine.hpp"

namespace hexlm {
namespace {

using cpu::kChannels;
using cpu::kGroup;

constexpr int kQuad = TileLayout::kLaneBytes;  // rows that share a line

/// Magnitudes compare as integers, and that way a NaN wins and reaches the product through the scale.
std::vector<float> column_scales(const Matrix& matrix, int padded_columns) {
  std::vector<int32_t> peaks(padded_columns);
  for (int row = 0; row < matrix.rows; ++row) {
    const std::span values = matrix.row(row);
    for (size_t i = 0; i < values.size(); ++i)
      peaks[i] = std::max(peaks[i], std::bit_cast<int32_t>(values[i]) & INT32_MAX);
  }
  std::vector<float> scales(padded_columns);
  std::ranges::transform(peaks, scales.begin(),
                         [](int32_t peak) { return std::max(std::bit_cast<float>(peak), 0x1p-100F) / 127; });
  return scales;
}

/// For each column, the integers of the four rows from `first` on, as a tile stores them.
void round_quad(const Matrix& matrix, int first, std::span<const float> factors, std::span<uint32_t> words) {
  constexpr float kToLowBits = 0x1.8p23F;  // adding it leaves the nearest integer there
  std::ranges::fill(words, 0x80808080);
  for (int row = first; row < std::min(first + kQuad, matrix.rows); ++row) {
    const std::span values = matrix.row(row);
    for (size_t i = 0; i < values.size(); ++i)
      words[i] ^= (std::bit_cast<uint32_t>(values[i] * factors[i] + kToLowBits) & 0xFF) << 8 * (row - first);
  }
}

void add_products(Matrix& sum, std::span<const Int8Columns> a, std::span<const Int8Columns> b, bool is_symmetric,
                  ThreadPool& pool) {
  // A block of the sum stays in the L2 cache while all operands pass.
  constexpr int kSide = 128;
  const cpu::Kernels& kernels = cpu::default_kernels();
  const int across = ceil_div(sum.columns, kSide);
  pool.for_each(ceil_div(sum.rows, kSide) * across, [&](int task, int /*thread*/) {
    const int top = task / across * kSide;
    const int left = task % across * kSide;
    if (is_symmetric && left > top) return;
    const int height = std::min(kSide, sum.rows - top);
    const int width = std::min(kSide, sum.columns - left);
    alignas(kAlignment) float block[kSide * kSide];
    for (size_t i = 0; i < a.size(); ++i) {
      const TileLayout& layout = b[i].layout;
      const int groups = layout.padded_columns() / kGroup;
      kernels.integers.multiply({.x = a[i].groups.data() + static_cast<size_t>(top) * groups,
                                 .rows = height,
                                 .groups = groups,
                                 .tiles = b[i].tiles.data() + left / kChannels * layout.tile_bytes(),
                                 .tile_bytes = layout.tile_bytes(),
                                 .block = 0,
                                 .channels = width,
                                 .out = block,
                                 .out_stride = kSide});
      for (int row = 0; row < height; ++row) {
        float* sums = &sum.row(top + row)[left];
        kernels.floats.add(sums, &block[row * kSide], width, sums);
      }
    }
  });
}

}  // namespace

Int8Columns::Int8Columns(const Matrix& matrix) : layout{matrix.columns, matrix.rows, 0}, tiles(layout.bytes()) {
  const auto line_of = [&](int column, size_t offset) {
    return tiles.data() + column / kChannels * layout.tile_bytes() + offset + column % kChannels * kQuad;
  };
  const auto write_lines = [&](const auto& lanes, size_t offset) {
    for (int column = 0; column < matrix.columns; column += kChannels)
      std::memcpy(line_of(column, offset), &lanes[column], TileLayout::kLineBytes);
  };
  const std::vector<float> scales = column_scales(matrix, layout.tiles() * kChannels);
  write_lines(scales, 0);
  std::vector<float> factors = scales;
  for (float& factor : factors) factor = 1 / factor;
  std::vector<uint32_t> words(scales.size());
  for (int row = 0; row < layout.padded_columns(); row += kQuad) {
    round_quad(matrix, row, factors, words);
    write_lines(words, layout.weight_line(row));
  }

  const size_t column_groups = layout.padded_columns() / kGroup;
  groups.resize(matrix.columns * column_groups);
  words.resize(layout.padded_columns() / kQuad);
  for (int column = 0; column < matrix.columns; ++column) {
    const std::byte* first = line_of(column, layout.weight_line(0));
    for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], first + i * TileLayout::kLineBytes, kQuad);
    for (uint32_t& word : words) word ^= 0x80808080;
    const std::span own = std::span(groups).subspan(column * column_groups, column_groups);
    cpu::default_kernels().integers.group_integers(reinterpret_cast<const int8_t*>(words.data()),
                                                   layout.padded_columns(), own.data());
    for (cpu::InputGroup& group : own) group.scale = scales[column];
  }
}

void add_column_products(Matrix& sum, std::span<const Int8Columns> a, std::span<const Int8Columns> b,
                         ThreadPool& pool) {
  add_products(sum, a, b, /*is_symmetric=*/false, pool);
}

void add_column_gram(Matrix& sum, std::span<const Int8Columns> x, ThreadPool& pool) {
  add_products(sum, x, x, /*is_symmetric=*/true, pool);
}

}  // namespace hexlm
