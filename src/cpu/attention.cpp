#include "cpu/attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/shares.hpp"

namespace hexlm::cpu {
namespace {

/// Attention to some of the rows, before the division. It lies in `floats(count, width)` floats.
struct Partial {
  float* sums;  // [count][width]
  Softmax* softmax;

  static size_t floats(int count, int width) { return round_up<size_t>(count * (width + 2), kWidthStep); }
  Partial(float* memory, int count, int width)
      : sums(memory), softmax(reinterpret_cast<Softmax*>(memory + count * width)) {}
};

struct AttentionJob {
  const Kernels& kernels;
  const Attention& op;
  const KvCache& cache;
  int first_row;
  Rows<const float> queries;
  Rows<float> out;
  std::span<const Position> positions;

  int sharing() const { return op.heads / op.kv_heads; }
  int width() const { return KvCache::width_for(op); }

  /// The rows of the cache that the queries of `row` see.
  Interval seen_from(int row) const {
    const auto [first, end] = op.rows_seen(first_row + row, positions);
    return {first, end};
  }

  Interval segments_for(int row, int last_row) const {
    return {seen_from(row).first / kSegmentRows, ceil_div(seen_from(last_row).end, kSegmentRows)};
  }
};

/// Some queries of one KV head, which are numbered by row and then by head.
class Bundle {
 public:
  static size_t scratch_floats(int width) {
    return kBundleQueries * (width + kSegmentRows) + 2 * Partial::floats(kBundleQueries, width);
  }

  Bundle(const AttentionJob& job, int kv_head, Interval queries, float* scratch)
      : job_(job),
        kv_head_(kv_head),
        first_(queries.first),
        count_(queries.size()),
        width_(job.width()),
        queries_(scratch),
        scores_(queries_ + count_ * width_),
        whole_(scores_ + count_ * kSegmentRows, count_, width_) {}

  Interval segments() const { return job_.segments_for(row_of(0), row_of(count_ - 1)); }
  Partial spare_partial() const { return {whole_.sums + Partial::floats(count_, width_), count_, width_}; }

  void load_queries() const {
    for (int query = 0; query < count_; ++query) {
      const float* source = job_.queries.row(row_of(query)) + column_of(query);
      float* target = queries_ + query * width_;
      std::transform(source, source + job_.op.head_dim, target, [scale = job_.op.scale](float x) { return x * scale; });
      std::fill(target + job_.op.head_dim, target + width_, 0.F);
    }
  }

  void attend(int segment, const Partial& partial) const {
    std::array<Visible, kBundleQueries> visible;
    for (int query = 0; query < count_; ++query) visible[query] = visible_in(segment, query);
    const bool in_integers = job_.cache.storage() == Storage::I8;
    const auto kernel = in_integers ? job_.kernels.integers.attend : job_.kernels.floats.attend;
    kernel({.queries = queries_,
            .visible = visible.data(),
            .count = count_,
            .width = width_,
            .segment = job_.cache.segment(kv_head_, segment),
            .storage = job_.cache.storage(),
            .scores = scores_,
            .softmax = partial.softmax,
            .sums = partial.sums});
  }

  /// Takes the segments' partials in order. A query's output is written with the last one that it sees.
  void join(int segment, const Partial& partial) const {
    for (int query = 0; query < count_; ++query) {
      const Interval own = job_.segments_for(row_of(query), row_of(query));
      if (segment < own.first || segment >= own.end) continue;
      Softmax& softmax = whole_.softmax[query];
      float* sums = whole_.sums + query * width_;
      const Softmax next = partial.softmax[query];
      const float* next_sums = partial.sums + query * width_;
      if (segment == own.first) {
        softmax = next;
        std::copy_n(next_sums, width_, sums);
      } else {
        const float fade = std::exp(-std::abs(next.top - softmax.top));
        const float old_share = next.top > softmax.top ? fade : 1;
        const float new_share = next.top > softmax.top ? 1 : fade;
        softmax = {std::max(softmax.top, next.top), softmax.total * old_share + next.total * new_share};
        job_.kernels.floats.mix(sums, old_share, next_sums, new_share, width_, sums);
      }
      if (segment + 1 < own.end) continue;
      std::transform(sums, sums + job_.op.head_dim, job_.out.row(row_of(query)) + column_of(query),
                     [factor = 1 / softmax.total](float sum) { return sum * factor; });
    }
  }

 private:
  int row_of(int query) const { return (first_ + query) / job_.sharing(); }
  int column_of(int query) const {
    return (kv_head_ * job_.sharing() + (first_ + query) % job_.sharing()) * job_.op.head_dim;
  }

  Visible visible_in(int segment, int query) const {
    const Interval seen = job_.seen_from(row_of(query));
    const int start = segment * kSegmentRows;
    return {std::clamp(seen.first - start, 0, kSegmentRows), std::clamp(seen.end - start, 0, kSegmentRows)};
  }

  const AttentionJob& job_;
  int kv_head_;
  int first_;
  int count_;
  int width_;
  float* queries_;
  float* scores_;
  Partial whole_;
};

/// `scratch` has a row for each thread.
void attend_by_bundles(const AttentionJob& job, Rows<float> scratch, ThreadPool& pool) {
  const int queries = job.queries.rows * job.sharing();
  const int bundles = ceil_div(queries, kBundleQueries);
  pool.for_each(job.op.kv_heads * bundles, [&](int task, int thread) {
    const int first = (bundles - 1 - task % bundles) * kBundleQueries;  // late rows see the most, so they go first
    const Bundle bundle(job, task / bundles, {first, std::min(first + kBundleQueries, queries)}, scratch.row(thread));
    const Interval segments = bundle.segments();
    bundle.load_queries();
    for (int segment = segments.first; segment < segments.end; ++segment) {
      bundle.attend(segment, bundle.spare_partial());
      bundle.join(segment, bundle.spare_partial());
    }
  });
}

/// For a decode step or a few guessed tokens, whose one bundle for each KV head would leave threads idle.
void attend_by_segments(const AttentionJob& job, Interval segments, Rows<float> scratch, float* partials,
                        ThreadPool& pool) {
  const Interval queries = {0, job.queries.rows * job.sharing()};
  const auto partial_at = [&](int index) {
    return Partial(partials + index * Partial::floats(queries.size(), job.width()), queries.size(), job.width());
  };
  const Shares shares(job.op.kv_heads * segments.size(), pool.size());
  pool.for_each(shares.tasks(), [&](int task, int thread) {
    const Interval share = shares[task];
    for (int index = share.first; index < share.end; ++index) {
      const Bundle bundle(job, index / segments.size(), queries, scratch.row(thread));
      bundle.load_queries();
      bundle.attend(segments.first + index % segments.size(), partial_at(index));
    }
  });
  pool.for_each(job.op.kv_heads, [&](int head, int thread) {
    const Bundle bundle(job, head, queries, scratch.row(thread));
    for (int i = 0; i < segments.size(); ++i) bundle.join(segments.first + i, partial_at(head * segments.size() + i));
  });
}

}  // namespace

void Attender::reserve(const Attention& op, int context) {
  const int width = KvCache::width_for(op);
  scratch_.reserve<float>(machine_.pool.size() * Bundle::scratch_floats(width));
  partials_.reserve<float>(ceil_div<size_t>(context, kSegmentRows) * op.kv_heads *
                           Partial::floats(kBundleQueries, width));
}

Work Attender::run(const Attention& op, const KvCache& cache, int first, Rows<const float> queries, Rows<float> out,
                   std::span<const Position> positions) {
  if (queries.rows == 0) return {};
  reserve(op, first + queries.rows);
  const AttentionJob job = {machine_.kernels, op, cache, first, queries, out, positions};
  const Rows<float> scratch = {.data = scratch_.as<float>().data(), .stride = Bundle::scratch_floats(job.width())};
  const Interval segments = job.segments_for(0, queries.rows - 1);
  if (queries.rows * job.sharing() <= kBundleQueries && segments.size() > 1) {
    attend_by_segments(job, segments, scratch, partials_.as<float>().data(), machine_.pool);
  } else {
    attend_by_bundles(job, scratch, machine_.pool);
  }

  const int64_t rows_read = first + queries.rows - job.seen_from(0).first;
  Work work = {.bytes = rows_read * op.kv_heads * static_cast<int64_t>(cache.row_bytes())};
  for (int row = 0; row < queries.rows; ++row) {
    work.multiply_adds += int64_t{2} * job.seen_from(row).size() * queries.columns;
  }
  (cache.storage() == Storage::I8 ? work.in_shorts : work.in_floats) = work.multiply_adds;
  return work;
}

}  // namespace hexlm::cpu
