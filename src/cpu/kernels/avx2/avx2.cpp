#ifdef __x86_64__

#include "cpu/kernels/avx2/vectors.hpp"
#include "cpu/kernels/float_kernels.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

/// pmaddubsw saturates on whole bytes, so it only ever gets nibbles here; an int8 weight is two of them.
///
/// The unit is a run of two blocks. A channel's lane takes two inputs of the first block in its low half, and two of
/// the second in its high half. Eight steps then leave each block's whole sum in an int16 (at most 16 * 15 * 128),
/// and a single pmaddwd scales both blocks and adds them.
struct Avx2 : Avx2Vectors {
  static constexpr int kPanelTiles = 1;
  static constexpr int kTileRows = 4;  // 8 accumulators, 2 weights, an input, and products in flight
  static constexpr int kParts = kChannels / kLanes;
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

  template <int kBlock>
  HEXLM_INLINE static Ints dot(const GroupLines<Avx2, kBlock>& lines, int part, const InputGroup& x) {
    Ints total = {};
    HEXLM_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      Shorts sums[2] = {};
      sums[kBlock == 0 ? 1 : 0] = offsets(x, run);
      read_run(lines, run, part,
               [&](int plane, int step, Words nibbles) { add_products(sums[plane], nibbles, inputs(x, run, step)); });
      total += scaled(sums[0], scales(lines, run, 0, part));
      if constexpr (kBlock == 0) total += scaled(sums[1], scales(lines, run, 1, part));
    }
    return total;
  }

  template <int kBlock>
  HEXLM_INLINE static void unpack(const GroupLines<Avx2, kBlock>& lines, Unpacked<kBlock>& unpacked) {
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
                                    Ints (&totals)[kRows][kParts]) {
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) totals[row][0] = totals[row][1] = Ints{};
    HEXLM_UNROLL
    for (int turn = 0; turn < kRuns * kPlanes; ++turn) {
      const int run = turn / kPlanes;
      const Run& weights = unpacked->of[run][turn % kPlanes];
      Shorts sums[kRows][kParts];
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row][0] = sums[row][1] = turn % kPlanes == kPlanes - 1 ? offsets(x[row * stride], run) : Shorts{};
      }
      HEXLM_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        HEXLM_UNROLL
        for (int row = 0; row < kRows; ++row) {
          add_products(sums[row], weights.nibbles[step], inputs(x[row * stride], run, step));
        }
      }
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        HEXLM_UNROLL
        for (int part = 0; part < kParts; ++part) totals[row][part] += scaled(sums[row][part], weights.scales[part]);
      }
      forget_loads();
    }
  }

  static constexpr int kPeakProducts = 4 * kLanes;
  HEXLM_INLINE static Ints peak_step(Ints sums) {
    return bits_as<Ints>(bits_as<Shorts>(sums) + products(bits_as<Words>(sums), bits_as<Words>(sums)));
  }

 private:
  HEXLM_INLINE static Words inputs(const InputGroup& x, int run, int step) {
    return splat<Words>(load<uint32_t>(x.values + 4 * (run * kSteps + step)));
  }

  /// Takes 8 from each nibble. For int8 it goes to the high plane alone, where it counts as 128.
  HEXLM_INLINE static Shorts offsets(const InputGroup& x, int run) {
    return bits_as<Shorts>(splat<Words>(load<uint32_t>(x.nibble_offsets + 2 * run)));
  }

  HEXLM_INLINE static Shorts products(Words nibbles, Words four) {
    return bits_as<Shorts>(_mm256_maddubs_epi16(raw(nibbles), raw(four)));
  }

  HEXLM_INLINE static void add_products(Shorts& sums, Words nibbles, Words four) {
    sums += products(nibbles, four);
    asm("" : "+x"(sums));  // or the compiler regroups the additions, and spills the products
  }

  /// Two multiplications and then two additions spread over Zen's pipes better than one of each in turn.
  HEXLM_INLINE static void add_products(Shorts (&sums)[kParts], const Words (&nibbles)[kParts], Words four) {
    Shorts first = products(nibbles[0], four);
    Shorts second = products(nibbles[1], four);
    asm("" : "+x"(first), "+x"(second));
    first += sums[0];
    second += sums[1];
    asm("" : "+x"(first), "+x"(second));
    sums[0] = first;
    sums[1] = second;
  }

  HEXLM_INLINE static Ints scaled(Shorts sums, Words factors) {
    return bits_as<Ints>(_mm256_madd_epi16(raw(sums), raw(factors)));
  }

  /// The scales of a run's two blocks, in the halves of each lane.
  template <int kBlock>
  HEXLM_INLINE static Words scales(const GroupLines<Avx2, kBlock>& lines, int run, int plane, int part) {
    if constexpr (kBlock == 0) return splat<Words>(plane == 0 ? 0x00010001U : 0x00100010U);
    const Words nibbles = lines.scale_nibbles(part) >> (run * (kBlock == 16 ? 8 : 4));
    return (join(nibbles, nibbles << (kBlock == 16 ? 12 : 16)) & 0x000F000F) + 0x00010001;
  }

  /// The low halves of one's lanes with the high halves of the other's.
  HEXLM_INLINE static Words join(Words low, Words high) {
    return bits_as<Words>(_mm256_blend_epi16(raw(low), raw(high), 0xAA));
  }

  /// Calls `use(plane, step, nibbles)` for each step of the run.
  template <int kBlock, class Use>
  HEXLM_INLINE static void read_run(const GroupLines<Avx2, kBlock>& lines, int run, int part, Use use) {
    constexpr int kBlockLines = kBlock == 0 ? 4 : 2;
    HEXLM_UNROLL
    for (int line = 0; line < kBlockLines; ++line) {
      const std::byte* first = lines.address(2 * run * kBlockLines + line, part);
      const std::byte* second = first + kBlockLines * TileLayout::kLineBytes;
      // A load that is off by two bytes moves the halves of the lanes without taking a vector pipe.
      const Words pairs[2] = {join(load<Words>(first), load<Words>(second - 2)),
                              join(load<Words>(first + 2), load<Words>(second))};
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

constinit const FloatKernels kAvx2Floats = float_kernels<Avx2Vectors>();
constinit const IntegerKernels kAvx2Integers = integer_kernels<Avx2>();

}  // namespace hexlm::cpu

#endif
