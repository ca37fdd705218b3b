#pragma once

#include "cpu/kernels/outer_products.hpp"

namespace hexlm::cpu {
namespace {

/// What the arithmetics of an int8 cache have in common. Its bytes meet inputs of up to kWidestInput, which
/// `store_wide(int16_t*, const Ints (&)[kWidthStep / kLanes])` writes in the form that `add_run` reads.
template <class V>
struct WideArithmetic : V {
  using Left = int16_t;
  using Right = int8_t;
  using Out = int32_t;
  static constexpr int kRun = kByteRun;
};

/// Rows that a query does not see get a share of exactly zero, so its result does not depend on the other queries.
///
/// In integers, each step's numbers take the place of those that they are made from, and the queries wait in `sums`.
template <class A>
class SegmentAttender {
  using Floats = typename A::Floats;
  using Ints = typename A::Ints;
  using Left = typename A::Left;
  using Right = typename A::Right;
  using Out = typename A::Out;
  static constexpr bool kInIntegers = std::is_integral_v<Right>;
  static constexpr size_t kLeftsInFloat = kInIntegers ? 2 : 1;

 public:
  static void attend(const SegmentAttention& job) {
    const SegmentAttender segment(job);
    if constexpr (kInIntegers) {
      segment.attend_in_integers();
    } else {
      segment.score(job.queries);
      for (int query = 0; query < job.count; ++query) segment.exponentiate(query);
      segment.sum_values();
    }
  }

 private:
  explicit SegmentAttender(const SegmentAttention& job)
      : job_(job),
        width_(job.width),
        keys_(reinterpret_cast<const Right*>(job.segment)),
        values_(keys_ + kSegmentRows * width_) {
    for (int query = 0; query < job.count; ++query) {
      const Visible seen = job.visible[query];
      if (seen.first >= seen.end) continue;
      first_ = lesser(first_, seen.first / kKeyTile * kKeyTile);
      end_ = greater(end_, seen.end);
    }
    padded_end_ = (end_ + kWidthStep - 1) / kWidthStep * kWidthStep;
  }

  float* scores_of(int query) const { return job_.scores + query * kSegmentRows; }

  void score(const Left* queries) const {
    for (int row = first_; row < end_; row += kKeyTile) {
      OuterProducts<A>{
          .a = queries,
          .a_stride = width_ * kLeftsInFloat,
          .b = keys_ + row * width_,
          .b_stride = kKeyTile * A::kRun,
          .c = reinterpret_cast<Out*>(job_.scores) + row,
          .c_stride = kSegmentRows,
          .depth = job_.width / A::kRun,
          .columns = lesser(kKeyTile, padded_end_ - row),
          .accumulate = false,
          .upcoming = row + kKeyTile < end_ ? keys_ + (row + kKeyTile) * width_ : values_ + first_ * width_}
          .run(job_.count);
    }
  }

  /// Leaves a query only the scores that it sees, and returns the highest.
  float top_score(int query) const {
    constexpr float kNever = -__builtin_inff();
    const Visible seen = job_.visible[query];
    float* scores = scores_of(query);
    const int end = padded_end_;
    for (int row = first_; row < lesser(seen.first, end); ++row) scores[row] = kNever;
    for (int row = greater(seen.end, first_); row < end; ++row) scores[row] = kNever;
    return highest_over<A>(end - first_, splat<Floats>(-__FLT_MAX__),
                           [first = scores + first_](int i) { return load<Floats>(first + i); });
  }

  /// Replaces a query's scores with their shares.
  void exponentiate(int query) const {
    const float top = top_score(query);
    float* first = scores_of(query) + first_;
    const float total = sum_over<A>(padded_end_ - first_, [=](int i) {
      const Floats shares = exponential<A>(load<Floats>(first + i) - top);
      store(first + i, shares);
      return shares;
    });
    job_.softmax[query] = {top, total};
  }

  /// This stops at the last run that is seen: what lies beyond is stale, and as floats might not be finite.
  void sum_values() const {
    for (int row = first_; row < end_; row += kKeyTile) {
      OuterProducts<A>{.a = reinterpret_cast<const Left*>(job_.scores) + row,
                       .a_stride = kSegmentRows * kLeftsInFloat,
                       .b = values_ + row * width_,
                       .b_stride = width_ * A::kRun,
                       .c = reinterpret_cast<Out*>(job_.sums),
                       .c_stride = width_,
                       .depth = (lesser(kKeyTile, end_ - row) + A::kRun - 1) / A::kRun,
                       .columns = job_.width,
                       .accumulate = row > first_,
                       .upcoming = values_ + (row + kKeyTile) * width_}
          .run(job_.count);
    }
  }

  void attend_in_integers() const {
    const int width = job_.width;
    float scales[kBundleQueries];  // of the queries, and then of their shares
    for (int query = 0; query < job_.count; ++query)
      scales[query] = round(job_.queries + query * width, width, peak_of<A>(job_.queries + query * width, width),
                            reinterpret_cast<Left*>(job_.sums + query * width));
    score(reinterpret_cast<const Left*>(job_.sums));
    for (int query = 0; query < job_.count; ++query) scales[query] = make_shares(query, scales[query]);
    sum_values();
    for (int query = 0; query < job_.count; ++query) {
      float* sums = job_.sums + query * width;
      const float scale = scales[query];
      for_each_vector<A>(width, [=](int i) { store(sums + i, to_floats<A>(load<Ints>(sums + i)) * scale); });
    }
  }

  /// Replaces a query's integer scores with its shares times the values' scales, as integers. Returns their scale.
  float make_shares(int query, float query_scale) const {
    constexpr float kLog2E = 1.44269504F;
    constexpr float kLeastPower = -40;  // what is less counts as nothing, even if its value's scale is stale
    const auto* key_scales = reinterpret_cast<const float*>(values_ + kSegmentRows * width_) + first_;
    const float* value_scales = key_scales + kSegmentRows;
    float* scores = scores_of(query) + first_;
    const int count = padded_end_ - first_;
    const float to_powers = query_scale * kLog2E;
    for_each_vector<A>(count, [=](int i) {
      store(scores + i, to_floats<A>(load<Ints>(scores + i)) * (load<Floats>(key_scales + i) * to_powers));
    });
    const float top = top_score(query);
    Ints peaks = {};
    const float total = sum_over<A>(count, [&peaks, scores, top, value_scales](int i) {
      const Floats powers = load<Floats>(scores + i) - top;
      const Ints counts = ~(powers < kLeastPower);
      const Floats shares = rough_power_of_two<A>(powers);
      const Ints weighted = bits_as<Ints>(shares * load<Floats>(value_scales + i)) & counts;
      store(scores + i, weighted);
      peaks = higher(peaks, weighted & INT32_MAX);
      return bits_as<Floats>(bits_as<Ints>(shares) & counts);
    });
    job_.softmax[query] = {top / kLog2E, total};
    return round(scores, count, bits_as<float>(highest_lane(peaks)),
                 reinterpret_cast<Left*>(scores_of(query)) + first_);
  }

  /// Returns the scale, through which a NaN reaches the output. `out` may begin at `x`, or before it.
  static float round(const float* x, int count, float peak, Left* out) {
    constexpr float kSmallestPeak = 0x1p-110F;  // kWidestInput over it is still finite
    if (!(peak >= kSmallestPeak && peak <= __FLT_MAX__)) {
      std::memset(out, 0, greater(count, 0) * sizeof(Left));
      return peak;
    }
    const auto factor = splat<Floats>(kWidestInput / peak);
    for (int first = 0; first < count; first += kWidthStep) {
      Ints rounded[kWidthStep / A::kLanes];
      HEXLM_UNROLL
      for (int i = 0; i < kWidthStep / A::kLanes; ++i)
        rounded[i] = round_product<A>(load<Floats>(x + first + i * A::kLanes), factor);
      A::store_wide(out + first, rounded);
    }
    return peak / kWidestInput;
  }

  const SegmentAttention& job_;
  size_t width_;
  const Right* keys_;
  const Right* values_;

  // The rows that any query sees, from the start of a tile.
  int first_ = kSegmentRows;
  int end_ = 0;
  int padded_end_ = 0;
};

template <class V>
void attend_in_floats(const SegmentAttention& job) {
  if (job.storage == Storage::F16) return SegmentAttender<FloatArithmetic<V, Half>>::attend(job);
  SegmentAttender<FloatArithmetic<V, float>>::attend(job);
}

}  // namespace
}  // namespace hexlm::cpu
