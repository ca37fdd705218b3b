#pragma once

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// A tile's weights for one group of inputs. A line is read in parts of one register each.
template <class V, int kBlock>
class GroupLines {
  using Words = typename V::Words;
  static constexpr TileLayout kLayout = {kChannels, kGroup, kBlock};

 public:
  static constexpr int kLines = kBlock == 0 ? kGroup / 4 : kGroup / 8;

  HEXLM_INLINE GroupLines(const std::byte* tile, unsigned group) {
    constexpr size_t kFirstLine = kLayout.weight_line(0);
    if constexpr (kBlock == 0) {
      lines_ = tile + kFirstLine + size_t{group} * kLines * TileLayout::kLineBytes;
    } else {
      constexpr int kSpanInputs = TileLayout::kSpanBlocks * kBlock;
      constexpr unsigned kSpanGroups = kSpanInputs / kGroup;
      constexpr size_t kSpanBytes = kLayout.weight_line(kSpanInputs) - kFirstLine;
      constexpr size_t kFirstScales = kLayout.scale_line(0);
      const std::byte* span = tile + group / kSpanGroups * kSpanBytes;
      lines_ = span + kFirstLine + group % kSpanGroups * kLines * TileLayout::kLineBytes;
      scales_ = span + kFirstScales;
      scale_shift_ = group % kSpanGroups * (4 * kGroup / kBlock);
    }
  }

  HEXLM_INLINE const std::byte* address(int line, int part) const {
    return lines_ + line * TileLayout::kLineBytes + part * sizeof(Words);
  }

  /// Each channel's stored bytes or nibbles for the inputs from 4 * quad on, one to a byte.
  HEXLM_INLINE Words quad(int index, int part) const {
    if constexpr (kBlock == 0) return load<Words>(address(index, part));
    const auto bytes = load<typename V::Bytes>(address(index / 2, part));
    return bits_as<Words>(index % 2 == 0 ? bytes & 15 : bytes >> 4);
  }

  /// The group's block scales minus 1, a nibble each from the lowest on.
  HEXLM_INLINE Words scale_nibbles(int part) const {
    return load<Words>(scales_ + part * sizeof(Words)) >> scale_shift_;
  }

  /// Each channel's scale for the inputs from kSmallBlock * block on.
  HEXLM_INLINE Words scale(int block, int part) const {
    if constexpr (kBlock == 0) {
      return splat<Words>(1U);
    } else {
      return (scale_nibbles(part) >> (block * kSmallBlock / kBlock * 4) & 15) + 1;
    }
  }

  /// Tiles follow one another in memory, so this runs on into the next one.
  HEXLM_INLINE void prefetch(int bytes_ahead) const {
    HEXLM_UNROLL
    for (int index = kBlock == 0 ? 0 : -1; index < kLines; ++index) {
      __builtin_prefetch(lines_ + bytes_ahead + index * TileLayout::kLineBytes);
    }
  }

 private:
  const std::byte* lines_;
  const std::byte* scales_ = nullptr;
  unsigned scale_shift_ = 0;
};

/// Calls `body` with the block size as a constant.
template <class Body>
HEXLM_INLINE void with_block(int block, Body body) {
  if (block == 16) return body(std::integral_constant<int, 16>());
  if (block == 32) return body(std::integral_constant<int, 32>());
  body(std::integral_constant<int, 0>());
}

}  // namespace
}  // namespace hexlm::cpu
