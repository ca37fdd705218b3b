#pragma once

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// c = a * b, or c += a * b, for a `b` that fits the L1 cache: the inner loop of float products and of attention.
/// Each element is summed from zero in the order of depth, so the shape of the register tile never shows.
template <class V, class T>
struct OuterProducts {
  using Floats = typename V::Floats;

  // 6 rows of 2 vectors (of 4, with 32 registers) leave room for the operands, and hide an FMA's latency on two pipes.
  static constexpr int kTileRows = 6;
  static constexpr int kAccumulators = V::kRegisters * 3 / 4;

  const float* a;  // [rows][depth]
  size_t a_stride;
  const T* b;  // [depth][columns], readable in whole vectors
  size_t b_stride;
  float* c;  // [rows][columns]
  size_t c_stride;
  int depth;
  int columns;
  bool accumulate;
  const T* upcoming = nullptr;  // as many elements as b has are prefetched from here

  void run(int rows) const {
    OuterProducts rest = *this;
    for (; rows > 0; rows -= kTileRows) {
      rest.run_rows<kTileRows>(rows);
      if (rows <= kTileRows) break;
      rest.a += kTileRows * a_stride;
      rest.c += kTileRows * c_stride;
      rest.upcoming = nullptr;
    }
  }

  /// Fewer rows get wider tiles, to keep the pipes full.
  static constexpr int vectors_for(int rows) {
    int vectors = lesser(8, kKeyTile / V::kLanes);
    while (rows * vectors > kAccumulators) vectors /= 2;
    return vectors;
  }

  template <int kRows>
  void run_rows(int rows) const {
    if constexpr (kRows > 1) {
      if (rows < kRows) return run_rows<kRows - 1>(rows);
    }
    run_columns<kRows, vectors_for(kRows)>(0);
  }

  template <int kRows, int kVectors>
  void run_columns(int column) const {
    constexpr int kColumns = kVectors * V::kLanes;
    constexpr int kFewest = kVectors == 1 ? 1 : kColumns;  // only a single vector may be ragged
    for (; column + kFewest <= columns; column += kColumns) {
      // f32 is not worth prefetching: it is a panel that was just written, or a cache that serves as a reference.
      if constexpr (!std::is_same_v<T, float> && kVectors == vectors_for(kRows)) {
        if (upcoming != nullptr) {
          run_tile<kRows, kVectors, true>(column);
          continue;
        }
      }
      run_tile<kRows, kVectors, false>(column);
    }
    if constexpr (kVectors > 1) {
      if (column < columns) run_columns<kRows, kVectors / 2>(column);
    }
  }

  template <int kRows, int kVectors, bool kPrefetches>
  [[gnu::noinline]] void run_tile(int column) const {
    constexpr int kColumns = kVectors * V::kLanes;
    Floats sums[kRows][kVectors] = {};
    const T* line = b + column;
    // Each row of c may lie on a page of its own, and has the whole loop's time to arrive.
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      __builtin_prefetch(c + row * c_stride + column, 1);
      __builtin_prefetch(c + row * c_stride + column + kColumns - 1, 1);
    }
    // A core reads faster from several pages at once than from one, so the steps prefetch from up to four in turn.
    constexpr size_t kPage = 4096 / sizeof(T);
    const int page_bits = depth * b_stride >= 4 * kPage ? 2 : depth * b_stride >= 2 * kPage ? 1 : 0;
    const size_t spacing = depth * b_stride >> page_bits;
    const T* ahead = kPrefetches ? upcoming + (column * depth >> page_bits) : nullptr;
    for (int k = 0; k < depth; ++k, line += b_stride) {
      if constexpr (kPrefetches) {
        const T* next = ahead + (k & ((1 << page_bits) - 1)) * spacing + (k >> page_bits) * kColumns;
        HEXLM_UNROLL
        for (size_t i = 0; i < kColumns; i += kAlignment / sizeof(T)) __builtin_prefetch(next + i, 0, 2);
      }
      HEXLM_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        // The operands of the shorter side stay in registers while those of the longer side pass by.
        const int row = kRows < kVectors ? i % kRows : i / kVectors;
        const int vector = kRows < kVectors ? i / kRows : i % kVectors;
        sums[row][vector] =
            V::fma(splat<Floats>(a[row * a_stride + k]), load_floats<V>(line + vector * V::kLanes), sums[row][vector]);
      }
    }
    const int count = kVectors == 1 ? columns - column : V::kLanes;
    const bool add = accumulate;
    const size_t stride = c_stride;
    float* corner = c + column;
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HEXLM_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        float* target = corner + row * stride + vector * V::kLanes;
        store_first(target, add ? sums[row][vector] + load_first<Floats>(target, count) : sums[row][vector], count);
      }
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
