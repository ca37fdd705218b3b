#pragma once

#include <cstring>

#include "cpu/kernels/group_lines.hpp"
#include "cpu/kernels/peaks.hpp"
#include "cpu/kernels/quantizer.hpp"
#include "cpu/kernels/segment_attention.hpp"

// The loops around a quantized product. `Isa` adds to the vector traits the exact sums over one group of inputs:
//
//     dot(lines, part, x, stride, sums)    adds to the sums of a few rows, straight from the tile
//     Unpacked<kBlock>                 a group of one tile, in the form that suits many rows
//     unpack(lines, unpacked)
//     multiply(unpacked, x, stride, sums)    for up to kTileRows rows and kPanelTiles tiles
namespace hexlm::cpu {
namespace {

template <class Isa, class Out>
class TileMultiplier {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr bool kExact = std::is_integral_v<Out>;
  using Total = std::conditional_t<kExact, Ints, Floats>;

  static constexpr int kParts = kChannels / Isa::kLanes;
  static constexpr int kVectors = Isa::kPanelTiles * kParts;
  static constexpr int kPanelBytes = 20 << 10;  // leaves a third of the smallest L1 cache to the inputs
  static constexpr int kBandRows = 256;         // unpacking costs about as much as two rows, so under 1% of these
  static constexpr int kStreamedRows = 4;       // for more, a panel pays
  static constexpr int kBytesInFlight = 4096;   // what a core can use up during about two trips to memory

 public:
  static void multiply(const TileProduct<Out>& p) {
    with_block(p.block, [&](auto block) {
      if (p.rows <= kStreamedRows) return stream_rows<block(), kStreamedRows>(p);
      for (int row = 0; row < p.rows; row += kBandRows) {
        for (int channel = 0; channel < p.channels; channel += Isa::kPanelTiles * kChannels) {
          multiply_band<block()>(p, row, lesser(kBandRows, p.rows - row), channel);
        }
      }
    });
  }

 private:
  HEXLM_INLINE static Total add_group(Total total, Ints sums, const InputGroup& x) {
    if constexpr (kExact) {
      return total + sums;
    } else {
      return Isa::fma(to_floats<Isa>(sums), splat<Floats>(x.scale), total);
    }
  }

  HEXLM_INLINE static const std::byte* tile_of(const TileProduct<Out>& p, int channel) {
    return p.tiles + channel / kChannels * p.tile_bytes;
  }

  HEXLM_INLINE static void write(const TileProduct<Out>& p, int row, int channel, Total total) {
    if (channel >= p.channels) return;
    if constexpr (!kExact) total *= load<Floats>(tile_of(p, channel) + channel % kChannels * sizeof(float));
    store_first(p.out + row * p.out_stride + channel, total, p.channels - channel);
  }

  template <int kBlock, int kRows>
  static void stream_rows(const TileProduct<Out>& p) {
    if constexpr (kRows > 1) {
      if (p.rows < kRows) return stream_rows<kBlock, kRows - 1>(p);
    }
    if (p.rows == kRows) stream<kBlock, kRows>(p);
  }

  /// A token and a few guesses wait for memory. A core reads faster from a few distant places than from one, as each
  /// gets a hardware prefetcher to itself, so the tiles are dealt out to streams that take turns.
  template <int kBlock, int kRows>
  [[gnu::noinline]] static void stream(const TileProduct<Out>& p) {
    constexpr int kStreams = kMemoryStreams<Isa>;
    const size_t stride = p.groups;
    const int stream_channels = (p.channels + kStreams * kChannels - 1) / (kStreams * kChannels) * kChannels;
    for (int first = 0; first < stream_channels; first += kChannels) {
      const int streams = (p.channels - first + stream_channels - 1) / stream_channels;
      const std::byte* tiles[kStreams];
      for (int i = 0; i < streams; ++i) tiles[i] = tile_of(p, first + i * stream_channels);
      Total totals[kStreams][kParts][kRows] = {};
      for (int group = 0; group < p.groups; ++group) {
        const InputGroup* x = p.x + group;
        HEXLM_KEEP_ROLLED
        for (int i = 0; i < streams; ++i) {
          const GroupLines<Isa, kBlock> lines(tiles[i], group);
          lines.prefetch(kBytesInFlight / kStreams);
          HEXLM_UNROLL
          for (int part = 0; part < kParts; ++part) {
            Ints sums[kRows] = {};
            Isa::dot(lines, part, x, stride, sums);
            HEXLM_UNROLL
            for (int row = 0; row < kRows; ++row)
              totals[i][part][row] = add_group(totals[i][part][row], sums[row], x[row * stride]);
            forget_loads();
          }
        }
      }
      for (int i = 0; i < streams; ++i) {
        for (int part = 0; part < kParts; ++part) {
          for (int row = 0; row < kRows; ++row)
            write(p, row, first + i * stream_channels + part * Isa::kLanes, totals[i][part][row]);
        }
      }
    }
  }

  /// More rows are bound by arithmetic: the weights are unpacked once, into a panel that all rows then pass.
  template <int kBlock>
  static void multiply_band(const TileProduct<Out>& p, int first_row, int rows, int channel) {
    using Unpacked = typename Isa::template Unpacked<kBlock>;
    constexpr int kPanelGroups = kPanelBytes / (Isa::kPanelTiles * sizeof(Unpacked));
    alignas(kAlignment) Unpacked panel[kPanelGroups][Isa::kPanelTiles];
    alignas(kAlignment) Total totals[kBandRows][kVectors];
    std::memset(totals, 0, rows * sizeof totals[0]);

    // A few rows still wait for memory, and a short panel lets their arithmetic overlap that.
    const int depth = rows <= 2 * Isa::kTileRows ? 2 : kPanelGroups;
    for (int first = 0; first < p.groups; first += depth) {
      const int groups = lesser(depth, p.groups - first);
      for (int tile = 0; tile < Isa::kPanelTiles; ++tile) {
        // Past the last tile, that one stands in; its sums are not written.
        const std::byte* source = tile_of(p, lesser(channel + tile * kChannels, p.channels - 1));
        for (int group = 0; group < groups; ++group) {
          const GroupLines<Isa, kBlock> lines(source, first + group);
          lines.prefetch(kBytesInFlight);
          Isa::unpack(lines, panel[group][tile]);
        }
      }
      const InputGroup* x = p.x + static_cast<size_t>(first_row) * p.groups + first;
      pass_rows<Isa::kTileRows>(p, panel, groups, x, rows, totals, p.out + first_row * p.out_stride + channel);
    }
    for (int row = 0; row < rows; ++row) {
      HEXLM_UNROLL
      for (int i = 0; i < kVectors; ++i) write(p, first_row + row, channel + i * Isa::kLanes, totals[row][i]);
    }
  }

  /// Takes kRows rows at a time, and leaves the rest to smaller tiles. `out` is only prefetched: each of its rows
  /// lies on another page, where no hardware prefetcher looks.
  template <int kRows, class Unpacked>
  [[gnu::noinline]] static void pass_rows(const TileProduct<Out>& p, const Unpacked (*panel)[Isa::kPanelTiles],
                                          int groups, const InputGroup* x, int rows, Total (*totals)[kVectors],
                                          const Out* out) {
    const size_t stride = p.groups;
    for (; rows >= kRows; rows -= kRows, x += kRows * stride, totals += kRows) {
      for (int row = 0; row < kRows; ++row, out += p.out_stride) {
        for (int tile = 0; tile < Isa::kPanelTiles; ++tile) __builtin_prefetch(out + tile * kChannels, 1, 2);
      }
      for (int group = 0; group < groups; ++group) {
        Ints sums[kRows][kVectors];
        Isa::multiply(panel[group], x + group, stride, sums);
        HEXLM_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const InputGroup& inputs = x[row * stride + group];
          HEXLM_UNROLL
          for (int i = 0; i < kVectors; ++i) totals[row][i] = add_group(totals[row][i], sums[row][i], inputs);
        }
      }
    }
    if constexpr (kRows > 1) {
      if (rows > 0) pass_rows<(kRows > 4 ? 4 : kRows / 2)>(p, panel, groups, x, rows, totals, out);
    }
  }
};

/// `Wide` is the arithmetic of attention.
template <class Isa, class Wide>
constexpr IntegerKernels integer_kernels() {
  return {.quantize = Quantizer<Isa>::quantize,
          .group_integers = Quantizer<Isa>::group_integers,
          .multiply = TileMultiplier<Isa, float>::multiply,
          .multiply_exactly = TileMultiplier<Isa, int32_t>::multiply,
          .attend = SegmentAttender<Wide>::attend,
          .spin = spin_integers<Isa>};
}

}  // namespace
}  // namespace hexlm::cpu
