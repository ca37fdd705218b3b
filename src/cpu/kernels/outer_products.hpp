#pragma once

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// Floats times floats or halves.
template <class V, class T>
struct FloatArithmetic : V {
  using Left = float;
  using Right = T;
  using Out = float;
  using Sums = typename V::Floats;
  static constexpr int kRun = 1;

  // 6 rows of 2 vectors (of 4, with 32 registers) leave room for the operands, and hide an FMA's latency on two pipes.
  static constexpr int kSumRows = 6;
  static constexpr int kMostSums = V::kRegisters * 3 / 4;

  HEXLM_INLINE static Sums add_run(Sums sums, const float* a, const T* b) {
    return V::fma(splat<Sums>(*a), load_floats<V>(b), sums);
  }
  HEXLM_INLINE static Sums total(Sums sums) { return sums; }
};

/// c = a * b, or c += a * b, for a `b` that fits the L1 cache: the inner loop of float products and of attention.
/// Each element is summed from zero in the order of depth, so the shape of the register tile never shows.
///
/// The arithmetic `A` adds to the vector traits:
///
///     Left, Right, Out       the elements of a, b and c
///     Sums, total(sums)      what a vector of c is gathered in, and that vector
///     add_run(sums, a, b)    takes kRun steps of depth, for kLanes columns
///     kSumRows, kMostSums    the register tile's most rows, and its most Sums
template <class A>
struct OuterProducts {
  using T = typename A::Right;
  static constexpr int kTileRows = A::kSumRows;

  const typename A::Left* a;  // [rows][depth][kRun]
  size_t a_stride;
  const T* b;  // [depth][columns][kRun], readable in whole vectors
  size_t b_stride;
  typename A::Out* c;  // [rows][columns]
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
    int vectors = lesser(8, kKeyTile / A::kLanes);
    while (rows * vectors > A::kMostSums) vectors /= 2;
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
    constexpr int kColumns = kVectors * A::kLanes;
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
    constexpr int kColumns = kVectors * A::kLanes;
    constexpr int kLine = kColumns * A::kRun;
    typename A::Sums sums[kRows][kVectors] = {};
    const T* line = b + column * A::kRun;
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
    const T* ahead = kPrefetches ? upcoming + (column * A::kRun * depth >> page_bits) : nullptr;
    for (int k = 0; k < depth; ++k, line += b_stride) {
      if constexpr (kPrefetches) {
        const T* next = ahead + (k & ((1 << page_bits) - 1)) * spacing + (k >> page_bits) * kLine;
        HEXLM_UNROLL
        for (size_t i = 0; i < kLine; i += kAlignment / sizeof(T)) __builtin_prefetch(next + i, 0, 2);
      }
      HEXLM_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        // The operands of the shorter side stay in registers while those of the longer side pass by.
        const int row = kRows < kVectors ? i % kRows : i / kVectors;
        const int vector = kRows < kVectors ? i / kRows : i % kVectors;
        sums[row][vector] =
            A::add_run(sums[row][vector], a + row * a_stride + k * A::kRun, line + vector * A::kLanes * A::kRun);
      }
    }
    const int count = kVectors == 1 ? columns - column : A::kLanes;
    const bool add = accumulate;
    const size_t stride = c_stride;
    auto* corner = c + column;
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HEXLM_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        auto* target = corner + row * stride + vector * A::kLanes;
        auto total = A::total(sums[row][vector]);
        store_first(target, add ? total + load_first<decltype(total)>(target, count) : total, count);
      }
    }
  }
};

}  // namespace
}  // namespace hexlm::cpu
