#pragma once

#include <cstddef>
#include <string_view>

#include "base/bytes.hpp"

namespace hexlm {

/// Where each number of a quantized matrix lies, on disk and in memory. The packer and every kernel read it from here.
///
/// A tile holds 16 output channels in lines of 64 bytes. A line gives each channel 4 bytes, so one vector lane (or
/// a quarter of a NEON register) belongs to one channel, and no kernel needs a horizontal sum.
///
///     first line    the channel scales, f32
///     int8          a line for each 4 inputs, stored as weight + 128
///     LPBQ          spans of 8 blocks, the last maybe shorter:
///                     a line of block scales: bits 4b..4b+3 of a channel's u32 hold the scale of block b, minus 1
///                     a line for each 8 inputs k..k+7, stored as weight + 8:
///                       byte j has input k+j in its low nibble and input k+4+j in its high nibble
///
/// Inputs are padded to whole groups of 64, and channels to whole tiles, with weights of zero.
struct TileLayout {
  static constexpr std::string_view kName = "tile16.v1";
  static constexpr int kChannels = 16;
  static constexpr int kLineBytes = 64;
  static constexpr int kLaneBytes = 4;
  static constexpr int kGroup = 64;  // the inputs that share one activation scale on the CPU
  static constexpr int kSpanBlocks = 8;

  int rows;     // output channels
  int columns;  // inputs
  int block;    // 16 or 32; 0 for int8

  constexpr int padded_columns() const { return round_up(columns, kGroup); }
  constexpr int tiles() const { return ceil_div(rows, kChannels); }
  constexpr size_t bytes() const { return tiles() * tile_bytes(); }

  constexpr size_t tile_bytes() const {
    const int inputs = padded_columns();
    const int lines = block == 0 ? inputs / 4 : inputs / 8 + ceil_div(inputs, kSpanBlocks * block);
    return size_t{kLineBytes} * (1 + lines);
  }

  /// The offset in a tile of the line that holds the weights of `input`.
  constexpr size_t weight_line(int input) const {
    return size_t{kLineBytes} * (block == 0 ? 1 + input / 4 : 2 + input / 8 + input / (kSpanBlocks * block));
  }

  /// The offset in an LPBQ tile of the line that holds the scale of the block of `input`.
  constexpr size_t scale_line(int input) const {
    return weight_line(input - input % (kSpanBlocks * block)) - kLineBytes;
  }
};

}  // namespace hexlm
