#pragma once

#include <cstring>

#include "cpu/kernels/group_lines.hpp"
#include "cpu/kernels/outer_products.hpp"

namespace hexlm::cpu {
namespace {

/// Turns weights of any storage into a transposed f32 panel in the L1 cache, and runs all rows past it.
template <class V>
class FloatMultiplier {
  using Floats = typename V::Floats;
  using Ints = typename V::Ints;
  using Products = OuterProducts<FloatArithmetic<V, float>>;

  static constexpr int kDepth = 2 * kGroup;  // the same everywhere, as it decides how sums round
  static constexpr int kWidth = greater(32, Products::vectors_for(Products::kTileRows) * V::kLanes);
  static constexpr int kBandChannels = 1024;  // so many share one copy of the inputs
  static constexpr int kBandRows = 256;
  using Panel = float[kDepth][kWidth];

  /// The weights that a panel holds.
  struct Patch {
    int channel;
    int channels;
    int input;
    int inputs;
  };

 public:
  static void multiply(const FloatProduct& p) {
    for (int row = 0; row < p.rows; row += kBandRows) multiply_band(p, row, lesser(kBandRows, p.rows - row));
  }

 private:
  static void multiply_band(const FloatProduct& p, int first_row, int rows) {
    alignas(kAlignment) Panel panel;
    // Rows that are a power of two apart would evict one another from the L2 cache, so they are copied together.
    alignas(kAlignment) float inputs[kBandRows][kDepth];
    // With few rows the weights are all the traffic, and are best read along their rows.
    const int band = rows <= Products::kTileRows ? kWidth : kBandChannels;
    for (int first = 0; first < p.channels; first += band) {
      for (int input = 0; input < p.depth; input += kDepth) {
        const int depth = lesser(kDepth, p.depth - input);
        for (int row = 0; row < rows; ++row)
          std::memcpy(inputs[row], p.x + (first_row + row) * p.x_stride + input, depth * sizeof(float));
        for (int channel = first; channel < lesser(first + band, p.channels); channel += kWidth) {
          const Patch patch = {channel, lesser(kWidth, p.channels - channel), input, depth};
          fill(p, patch, panel);
          Products{.a = inputs[0],
                   .a_stride = kDepth,
                   .b = panel[0],
                   .b_stride = kWidth,
                   .c = p.out + first_row * p.out_stride + channel,
                   .c_stride = p.out_stride,
                   .depth = depth,
                   .columns = patch.channels,
                   .accumulate = p.accumulate || input > 0}
              .run(rows);
        }
      }
    }
  }

  static void fill(const FloatProduct& p, const Patch& patch, Panel& panel) {
    switch (p.storage) {
      case Storage::F32: return transpose_rows<float>(p, patch, panel);
      case Storage::F16: return transpose_rows<Half>(p, patch, panel);
      case Storage::BF16: return transpose_rows<BFloat>(p, patch, panel);
      case Storage::I8: __builtin_unreachable();  // only a KV cache is kept so
      case Storage::Tiles: return with_block(p.block, [&](auto block) { dequantize<block()>(p, patch, panel); });
    }
  }

  template <class T>
  static void transpose_rows(const FloatProduct& p, const Patch& patch, Panel& panel) {
    for (int column = 0; column < patch.channels; column += V::kLanes) {
      const T* rows[V::kLanes];
      for (int lane = 0; lane < V::kLanes; ++lane) {
        const int channel = patch.channel + lesser(column + lane, patch.channels - 1);
        rows[lane] = reinterpret_cast<const T*>(p.weights + channel * p.weight_stride) + patch.input;
      }
      for (int k = 0; k < patch.inputs; k += V::kLanes) {
        Floats square[V::kLanes];
        if (k + V::kLanes <= patch.inputs) [[likely]] {
          HEXLM_UNROLL
          for (int lane = 0; lane < V::kLanes; ++lane) {
            __builtin_prefetch(rows[lane] + k + kDepth, 0, 2);
            square[lane] = load_floats<V>(rows[lane] + k);
          }
        } else {
          T ends[V::kLanes][V::kLanes] = {};
          for (int lane = 0; lane < V::kLanes; ++lane) {
            std::memcpy(ends[lane], rows[lane] + k, (patch.inputs - k) * sizeof(T));
          }
          HEXLM_UNROLL
          for (int lane = 0; lane < V::kLanes; ++lane) square[lane] = load_floats<V>(ends[lane]);
        }
        transpose(square);
        HEXLM_UNROLL
        for (int lane = 0; lane < V::kLanes; ++lane) store(&panel[k + lane][column], square[lane]);
      }
    }
  }

  template <int kBlock>
  static void dequantize(const FloatProduct& p, const Patch& patch, Panel& panel) {
    constexpr int kOffset = kBlock == 0 ? 128 : 8;
    for (int column = 0; column < patch.channels; column += V::kLanes) {
      const std::byte* tile = p.weights + (patch.channel + column) / kChannels * p.weight_stride;
      const int part = column % kChannels / V::kLanes;
      const auto channel_scales = load<Floats>(tile + part * sizeof(Floats));
      for (int k = 0; k < patch.inputs; k += 4) {
        const GroupLines<V, kBlock> lines(tile, (patch.input + k) / kGroup);
        const Floats block_scales = to_floats<V>(bits_as<Ints>(lines.scale(k % kGroup / kSmallBlock, part)));
        const auto quad = lines.quad(k % kGroup / 4, part);
        HEXLM_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Ints weights = bits_as<Ints>(quad >> (8 * i) & 0xFF) - kOffset;
          store(&panel[k + i][column], to_floats<V>(weights) * block_scales * channel_scales);
        }
      }
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
