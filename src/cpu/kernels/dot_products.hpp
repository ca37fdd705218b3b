#pragma once

#include "cpu/kernels/group_lines.hpp"

namespace hexlm::cpu {
namespace {

/// The group sums of an instruction set that can add four products of bytes to each lane. `V` adds to the traits:
///
///     kUnsignedWeights                         whether `add_products` takes weights + 128, or signed ones
///     load_inputs(values)                      a block of inputs, in the form that the next one takes
///     add_products(sums, weights, inputs, quad)
///     block_offset(x, block), add_scaled(total, sums, scales)    of which only the low 16 bits need to count
template <class V>
struct DotProducts : V {
  using Ints = typename V::Ints;
  using Words = typename V::Words;
  static constexpr int kParts = kChannels / V::kLanes;
  static constexpr int kBlocks = kGroup / kSmallBlock;
  static constexpr int kQuads = kSmallBlock / 4;

  /// A weight times its block scale fits a byte, so all formats unpack to the same.
  struct Expanded {
    Words quads[kBlocks * kQuads][kParts];
  };
  template <int kBlock>
  using Unpacked = Expanded;

  static void arrange(InputGroup& /*group*/) {}

  /// A block of 16 sums to at most 16 * 8 * 128 in magnitude, which fits int16. One of 32 would miss by one.
  template <class Isa, int kBlock, int kRows>
  HEXLM_INLINE static void dot(const GroupLines<Isa, kBlock>& lines, int part, const InputGroup* x, size_t stride,
                               Ints (&totals)[kRows]) {
    HEXLM_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      Words quads[kQuads];
      HEXLM_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        const int index = block * kQuads + quad;
        quads[quad] = kBlock == 0 ? expand(lines, index, part) : lines.quad(index, part);
      }
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const InputGroup& own = x[row * stride];
        const auto inputs = V::load_inputs(own.values + block * kSmallBlock);
        Ints sums = kBlock != 0 ? V::block_offset(own, block) : block == 0 ? expanded_offset(own) : Ints{};
        HEXLM_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) sums = V::add_products(sums, quads[quad], inputs, quad);
        totals[row] = kBlock == 0 ? totals[row] + sums : V::add_scaled(totals[row], sums, lines.scale(block, part));
      }
    }
  }

  template <class Isa, int kBlock>
  HEXLM_INLINE static void unpack(const GroupLines<Isa, kBlock>& lines, Expanded& unpacked) {
    HEXLM_UNROLL
    for (int part = 0; part < kParts; ++part) {
      HEXLM_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        Words quads[kQuads];
        HEXLM_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) quads[quad] = expand(lines, block * kQuads + quad, part);
        HEXLM_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) unpacked.quads[block * kQuads + quad][part] = quads[quad];
      }
    }
  }

  template <int kRows, int kVectors>
  HEXLM_INLINE static void multiply(const Expanded* tiles, const InputGroup* x, size_t stride,
                                    Ints (&sums)[kRows][kVectors]) {
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HEXLM_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[row][i] = expanded_offset(x[row * stride]);
    }
    HEXLM_UNROLL
    for (int index = 0; index < kBlocks * kQuads; ++index) {
      HEXLM_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto inputs = V::load_inputs(x[row * stride].values + index / kQuads * kSmallBlock);
        HEXLM_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          const Words weights = tiles[i / kParts].quads[index][i % kParts];
          sums[row][i] = V::add_products(sums[row][i], weights, inputs, index % kQuads);
        }
      }
    }
  }

  static constexpr int kPeakProducts = 4 * V::kLanes;
  HEXLM_INLINE static Ints peak_step(Ints sums) {
    static constexpr int8_t kInputs[kSmallBlock] = {1, 2, 3, 4};
    return V::add_products(sums, bits_as<Words>(sums), V::load_inputs(kInputs), 0);
  }

 protected:
  HEXLM_INLINE static Ints expanded_offset(const InputGroup& x) {
    return V::kUnsignedWeights ? splat<Ints>(x.byte_offset) : Ints{};
  }

  template <class Isa, int kBlock>
  HEXLM_INLINE static Words expand(const GroupLines<Isa, kBlock>& lines, int quad, int part) {
    using Shorts = typename V::Shorts;
    using Bytes = typename V::Bytes;
    if constexpr (kBlock == 0) return lines.quad(quad, part) ^ (V::kUnsignedWeights ? 0 : 0x80808080);
    // A stored nibble times a scale is at most 240, so one 16-bit multiplication scales two bytes.
    const Words scale = lines.scale(quad / kQuads, part);
    const auto scales = bits_as<Shorts>(scale | scale << 16);
    const Shorts offsets = (0x8080 - scales * 0x0808) ^ (V::kUnsignedWeights ? 0 : 0x8080);
    return bits_as<Words>(bits_as<Bytes>(bits_as<Shorts>(lines.quad(quad, part)) * scales) + bits_as<Bytes>(offsets));
  }
};

}  // namespace
}  // namespace hexlm::cpu
