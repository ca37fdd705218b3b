#pragma once

#include <immintrin.h>

#include "cpu/kernels/group_lines.hpp"

namespace hexlm::cpu {
namespace {

/// pmaddubsw saturates on whole bytes, so it only ever gets nibbles here; an int8 weight is two of them.
///
/// The unit is a run of two blocks. A channel's lane takes two inputs of the first block in its low half, and two of
/// the second in its high half. Eight steps then leave each block's whole sum in an int16 (at most 16 * 15 * 128),
/// and a single pmaddwd scales both blocks and adds them.
template <class V>
struct NibbleProducts : V {
  using Ints = typename V::Ints;
  using Words = typename V::Words;
  using Shorts = typename V::Shorts;
  static constexpr int kVectors = 2;  // of channels, side by side in a panel
  static constexpr int kParts = kChannels / V::kLanes;
  static constexpr int kPanelTiles = kVectors / kParts;
  static constexpr int kRuns = kGroup / (2 * kSmallBlock);
  static constexpr int kSteps = kSmallBlock / 2;

  struct Run {
    Words nibbles[kSteps][kParts];
    Words scales[kParts];
  };
  template <int kPlanes>
  struct Runs {
    Run of[kRuns][kPlanes];  // int8 has a plane of low nibbles and one of high nibbles
  };
  template <int kBlock>
  using Unpacked = Runs<kBlock == 0 ? 2 : 1>;

  HEXLM_INLINE static void arrange(InputGroup& group) {
    HEXLM_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      int8_t* values = group.values + run * 2 * kSmallBlock;
      const auto first = load<__m128i>(values);
      const auto second = load<__m128i>(values + kSmallBlock);
      store(values, _mm_unpacklo_epi16(first, second));
      store(values + kSmallBlock, _mm_unpackhi_epi16(first, second));
    }
  }

  template <int kBlock, int kRows>
  HEXLM_INLINE static void dot(const GroupLines<NibbleProducts, kBlock>& lines, int part, const InputGroup* x,
                               size_t stride, Ints (&totals)[kRows]) {
    constexpr int kPlanes = kBlock == 0 ? 2 : 1;
    HEXLM_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Shorts sums[kPlanes][kRows] = {};
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) sums[kPlanes - 1][row] = offsets(x[row * stride], run);
      read_run(
          lines, run, part, [&](int plane, int step, Words nibbles) __attribute__((always_inline)) {
            HEXLM_UNROLL
            for (int row = 0; row < kRows; ++row)
              add_products(sums[plane][row], nibbles, inputs(x[row * stride], run, step));
          });
      HEXLM_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane) {
        const Words run_scales = scales(lines, run, plane, part);
        HEXLM_UNROLL
        for (int row = 0; row < kRows; ++row) totals[row] += V::pmaddwd(sums[plane][row], run_scales);
      }
    }
  }

  template <int kBlock>
  HEXLM_INLINE static void unpack(const GroupLines<NibbleProducts, kBlock>& lines, Unpacked<kBlock>& unpacked) {
    HEXLM_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      auto& planes = unpacked.of[run];
      HEXLM_UNROLL
      for (int part = 0; part < kParts; ++part) {
        read_run(lines, run, part,
                 [&](int plane, int step, Words nibbles) { planes[plane].nibbles[step][part] = nibbles; });
        planes[0].scales[part] = scales(lines, run, 0, part);
        if constexpr (kBlock == 0) planes[1].scales[part] = scales(lines, run, 1, part);
      }
    }
  }

  template <int kPlanes, int kRows>
  HEXLM_INLINE static void multiply(const Runs<kPlanes>* unpacked, const InputGroup* x, size_t stride,
                                    Ints (&totals)[kRows][kVectors]) {
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) totals[row][0] = totals[row][1] = Ints{};
    HEXLM_UNROLL
    for (int turn = 0; turn < kRuns * kPlanes; ++turn) {
      const int run = turn / kPlanes;
      const Run& first = unpacked[0].of[run][turn % kPlanes];
      const Run& second = unpacked[kPanelTiles - 1].of[run][turn % kPlanes];
      Shorts sums[kRows][kVectors];
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row][0] = sums[row][1] = turn % kPlanes == kPlanes - 1 ? offsets(x[row * stride], run) : Shorts{};
      }
      HEXLM_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        HEXLM_UNROLL
        for (int row = 0; row < kRows; ++row) {
          add_products(sums[row], first.nibbles[step][0], second.nibbles[step][kParts - 1],
                       inputs(x[row * stride], run, step));
        }
      }
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        totals[row][0] += V::pmaddwd(sums[row][0], first.scales[0]);
        totals[row][1] += V::pmaddwd(sums[row][1], second.scales[kParts - 1]);
      }
      forget_loads();
    }
  }

  static constexpr int kPeakProducts = 4 * V::kLanes;
  HEXLM_INLINE static Ints peak_step(Ints sums) {
    return bits_as<Ints>(bits_as<Shorts>(sums) + V::pmaddubsw(bits_as<Words>(sums), bits_as<Words>(sums)));
  }

 private:
  HEXLM_INLINE static Words inputs(const InputGroup& x, int run, int step) {
    return splat<Words>(load<uint32_t>(x.values + 4 * (run * kSteps + step)));
  }

  /// Takes 8 from each nibble. For int8 it goes to the high plane alone, where it counts as 128.
  HEXLM_INLINE static Shorts offsets(const InputGroup& x, int run) {
    return bits_as<Shorts>(splat<Words>(load<uint32_t>(x.nibble_offsets + 2 * run)));
  }

  HEXLM_INLINE static void add_products(Shorts& sums, Words nibbles, Words four) {
    sums += V::pmaddubsw(nibbles, four);
    asm("" : "+v"(sums));  // or the compiler regroups the additions, and spills the products
  }

  /// Two multiplications and then two additions spread over Zen's pipes better than one of each in turn.
  HEXLM_INLINE static void add_products(Shorts (&sums)[kVectors], Words left, Words right, Words four) {
    Shorts first = V::pmaddubsw(left, four);
    Shorts second = V::pmaddubsw(right, four);
    asm("" : "+v"(first), "+v"(second));
    first += sums[0];
    second += sums[1];
    asm("" : "+v"(first), "+v"(second));
    sums[0] = first;
    sums[1] = second;
  }

  /// The scales of a run's two blocks, in the halves of each lane.
  template <int kBlock>
  HEXLM_INLINE static Words scales(const GroupLines<NibbleProducts, kBlock>& lines, int run, int plane, int part) {
    if constexpr (kBlock == 0) return splat<Words>(plane == 0 ? 0x00010001U : 0x00100010U);
    const Words nibbles = lines.scale_nibbles(part) >> (run * (kBlock == 16 ? 8 : 4));
    return (V::join_halves(nibbles, nibbles << (kBlock == 16 ? 12 : 16)) & 0x000F000F) + 0x00010001;
  }

  /// Calls `use(plane, step, nibbles)` for each step of the run.
  template <int kBlock, class Use>
  HEXLM_INLINE static void read_run(const GroupLines<NibbleProducts, kBlock>& lines, int run, int part, Use use) {
    constexpr int kBlockLines = kBlock == 0 ? 4 : 2;
    HEXLM_UNROLL
    for (int line = 0; line < kBlockLines; ++line) {
      const std::byte* first = lines.address(2 * run * kBlockLines + line, part);
      const std::byte* second = first + kBlockLines * TileLayout::kLineBytes;
      // A load that is off by two bytes moves the halves of the lanes without taking a vector pipe.
      const Words pairs[2] = {V::join_halves(load<Words>(first), load<Words>(second - 2)),
                              V::join_halves(load<Words>(first + 2), load<Words>(second))};
      HEXLM_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        const int step = line * kSteps / kBlockLines + pair;
        use(0, step, pairs[pair] & 0x0F0F0F0F);
        use(kBlock == 0 ? 1 : 0, kBlock == 0 ? step : step + 2, pairs[pair] >> 4 & 0x0F0F0F0F);
      }
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
