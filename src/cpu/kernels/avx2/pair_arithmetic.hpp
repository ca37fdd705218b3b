#pragma once

#include "cpu/kernels/segment_attention.hpp"

namespace hexlm::cpu {
namespace {

/// Widens the cache's bytes as they are loaded, and multiplies pairs of shorts with `V::dpwssd`.
template <class V>
struct PairArithmetic : WideArithmetic<V> {
  using Sums = typename V::Ints;
  static constexpr int kSumRows = 6;
  static constexpr int kMostSums = V::kRegisters * 3 / 4;

  HEXLM_INLINE static Sums add_run(Sums sums, const int16_t* a, const int8_t* b) {
    return V::dpwssd(sums, splat<Sums>(load<int32_t>(a)), V::widen_pairs(b));
  }
  HEXLM_INLINE static Sums total(Sums sums) { return sums; }
};

}  // namespace
}  // namespace hexlm::cpu
