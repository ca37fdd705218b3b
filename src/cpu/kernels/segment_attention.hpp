#pragma once

#include "cpu/kernels/outer_products.hpp"

namespace hexlm::cpu {
namespace {

/// Rows that a query does not see get a share of exactly zero, so its result does not depend on the other queries.
template <class V>
class SegmentAttender {
  using Floats = typename V::Floats;

 public:
  static void attend(const SegmentAttention& job) {
    if (job.storage == Storage::F16) return attend_to(job, reinterpret_cast<const Half*>(job.segment));
    if (job.storage == Storage::I8) return attend_to(job, reinterpret_cast<const int8_t*>(job.segment));
    attend_to(job, reinterpret_cast<const float*>(job.segment));
  }

 private:
  template <class T>
  static void attend_to(const SegmentAttention& job, const T* keys) {
    Visible any = {kSegmentRows, 0};
    for (int query = 0; query < job.count; ++query) {
      const Visible seen = job.visible[query];
      if (seen.first < seen.end) any = {lesser(any.first, seen.first), greater(any.end, seen.end)};
    }
    const int first = any.first / kKeyTile * kKeyTile;
    const int padded_end = (any.end + kWidthStep - 1) / kWidthStep * kWidthStep;
    const size_t width = job.width;
    const T* values = keys + kSegmentRows * width;

    for (int row = first; row < any.end; row += kKeyTile) {
      OuterProducts<V, T>{
          .a = job.queries,
          .a_stride = width,
          .b = keys + row * width,
          .b_stride = kKeyTile,
          .c = job.scores + row,
          .c_stride = kSegmentRows,
          .depth = job.width,
          .columns = lesser(kKeyTile, padded_end - row),
          .accumulate = false,
          .upcoming = row + kKeyTile < any.end ? keys + (row + kKeyTile) * width : values + first * width}
          .run(job.count);
    }
    for (int query = 0; query < job.count; ++query) {
      float* scores = job.scores + query * kSegmentRows;
      const auto* scales = reinterpret_cast<const float*>(values + kSegmentRows * width);
      if constexpr (sizeof(T) == 1) scale(scores, scales, {first, padded_end});
      job.softmax[query] = exponentiate(scores, {first, padded_end}, job.visible[query]);
      if constexpr (sizeof(T) == 1) scale(scores, scales + kSegmentRows, {first, padded_end});
    }
    // This stops at the last row that is seen: what lies beyond is stale, and might not be finite.
    for (int row = first; row < any.end; row += kKeyTile) {
      OuterProducts<V, T>{.a = job.scores + row,
                          .a_stride = kSegmentRows,
                          .b = values + row * width,
                          .b_stride = width,
                          .c = job.sums,
                          .c_stride = width,
                          .depth = lesser(kKeyTile, any.end - row),
                          .columns = job.width,
                          .accumulate = row > first,
                          .upcoming = values + (row + kKeyTile) * width}
          .run(job.count);
    }
  }

  static void scale(float* scores, const float* scales, Visible rows) {
    for (int row = rows.first; row < rows.end; row += V::kLanes)
      store(scores + row, load<Floats>(scores + row) * load<Floats>(scales + row));
  }

  /// Replaces the `computed` scores with their shares.
  static Softmax exponentiate(float* scores, Visible computed, Visible seen) {
    constexpr float kNever = -__builtin_inff();
    for (int row = computed.first; row < lesser(seen.first, computed.end); ++row) scores[row] = kNever;
    for (int row = greater(seen.end, computed.first); row < computed.end; ++row) scores[row] = kNever;

    float* first = scores + computed.first;
    const int count = computed.end - computed.first;
    auto tops = splat<Floats>(-__FLT_MAX__);
    for (int i = 0; i < count; i += V::kLanes) tops = higher(tops, load<Floats>(first + i));
    const float top = highest_lane(tops);
    const float total = sum_over<V>(count, [&](int i) {
      const Floats shares = exponential<V>(load<Floats>(first + i) - top);
      store(first + i, shares);
      return shares;
    });
    return {top, total};
  }
};

}  // namespace
}  // namespace hexlm::cpu
