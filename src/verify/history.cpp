#include "verify/history.hpp"

#include <fmt/format.h>

#include "compiler/interface.hpp"
#include "npu/emulator.hpp"
#include "quant/algebra.hpp"

namespace hexlm {
namespace {

/// Turns one row's scores into shares of the rows that it sees, and returns the best scaled score.
float share_out(std::span<float> scores, RowSpan rows, float scale) {
  const std::span seen = scores.subspan(rows.first, rows.size());
  const float top = std::ranges::max(seen) * scale;
  htp_softmax(seen, scale);
  std::ranges::fill(scores.first(rows.first), 0);
  std::ranges::fill(scores.subspan(rows.end), 0);
  return top;
}

}  // namespace

void HeadHistory::write(int past, const Encoding& encoding, std::span<const std::byte> rows) {
  encoding_ = encoding;
  stored_.resize(past * width_);
  stored_.insert(stored_.end(), rows.begin(), rows.end());
}

std::optional<std::string> HeadHistory::difference(int past, const Encoding& encoding,
                                                   std::span<const std::byte> cache) const {
  if (past == 0) return std::nullopt;
  if (past > rows()) return fmt::format("has {} rows, of which only {} were ever computed", past, rows());
  if (encoding != encoding_)
    return fmt::format("is read with the scale {}, but was written with {}", encoding.scale, encoding_.scale);
  const std::span written = std::span(stored_).first(past * width_);
  const size_t same = std::ranges::mismatch(written, cache).in1 - written.begin();
  if (same == written.size()) return std::nullopt;
  return fmt::format("holds in row {} of {} something else than was computed for it", same / width_, past);
}

Matrix HeadHistory::values() const {
  Matrix all(rows(), static_cast<int>(width_));
  encoding_.decode(stored_.data(), all.values);
  return all;
}

Attended attend(const Attention& op, const Matrix& queries, std::span<const Position> positions,
                const CacheHistory& history, ThreadPool& pool) {
  constexpr float kLeastDepth = 16;  // of the range below a best score; with less, masked rows get a share
  Attended result{Matrix(queries.rows, queries.columns), std::vector<char>(queries.rows)};
  const int group = op.heads / op.kv_heads;
  for (int kv_head = 0; kv_head < op.kv_heads; ++kv_head) {
    const Matrix keys = history.keys[kv_head].values();
    const Matrix values = transposed(history.values[kv_head].values());
    for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      const Range held = score_encoding(op, head, 1).range();
      Matrix scores(queries.rows, keys.rows);
      multiply_floats(view_of(queries, 0, queries.rows, head * op.head_dim, op.head_dim), rows_of(keys),
                      writable_rows_of(scores), &pool);
      pool.for_each(queries.rows, [&](int row, int /*thread*/) {
        const float top =
            share_out(scores.row(row), rows_seen(op, keys.rows - queries.rows + row, positions), op.scale);
        if (top > held.high * op.scale || top < held.low * op.scale + kLeastDepth) result.leaves_range[row] = 1;
      });
      multiply_floats(rows_of(scores), rows_of(values),
                      block_of(result.output, 0, queries.rows, head * op.head_dim, op.head_dim), &pool);
    }
  }
  return result;
}

}  // namespace hexlm
