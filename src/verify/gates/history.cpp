#include "verify/gates/history.hpp"

#include <fmt/format.h>

#include <cstring>

#include "compiler/interface.hpp"
#include "npu/emulator.hpp"
#include "quant/math/algebra.hpp"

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

void PieceHistory::write(int past, const Encoding& encoding, std::span<const std::byte> rows) {
  encoding_ = encoding;
  stored_.resize(past * row_bytes_);
  stored_.insert(stored_.end(), rows.begin(), rows.end());
}

std::optional<std::string> PieceHistory::difference(RowSpan needed, int place, const Encoding& encoding,
                                                    std::span<const std::byte> ring) const {
  if (needed.size() == 0) return std::nullopt;
  if (needed.end > rows()) return fmt::format("has {} rows, of which only {} were ever computed", needed.end, rows());
  if (encoding != encoding_)
    return fmt::format("is read with the scale {}, but was written with {}", encoding.scale, encoding_.scale);
  for (int row = needed.first; row < needed.end; ++row, ++place) {
    if (std::memcmp(&stored_[row * row_bytes_], &ring[place * row_bytes_ % ring.size()], row_bytes_) != 0)
      return fmt::format("holds in row {} of {} something else than was computed for it", row, needed.end);
  }
  return std::nullopt;
}

Matrix PieceHistory::values(int first) const {
  Matrix all(rows() - first, static_cast<int>(row_bytes_ / encoding_.bytes()));
  encoding_.decode(stored_.data() + first * row_bytes_, all.values);
  return all;
}

Attended attend(const Attention& op, const Matrix& queries, std::span<const Position> positions,
                const StateHistory& history, ThreadPool& pool) {
  constexpr float kLeastDepth = 16;  // of the range below a best score; with less, masked rows get a share
  Attended result{Matrix(queries.rows, queries.columns), std::vector<char>(queries.rows)};
  const int group = op.heads / op.kv_heads;
  for (int kv_head = 0; kv_head < op.kv_heads; ++kv_head) {
    const Matrix keys = history[kv_head].values();
    const Matrix values = transposed(history[op.kv_heads + kv_head].values());
    for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      const Range held = score_encoding(op, head, 1).range();
      Matrix scores(queries.rows, keys.rows);
      multiply_floats(view_of(queries, 0, queries.rows, head * op.head_dim, op.head_dim), rows_of(keys),
                      writable_rows_of(scores), &pool);
      pool.for_each(queries.rows, [&](int row, int /*thread*/) {
        const float top = share_out(scores.row(row), op.rows_seen(keys.rows - queries.rows + row, positions), op.scale);
        if (top > held.high * op.scale || top < held.low * op.scale + kLeastDepth) result.leaves_range[row] = 1;
      });
      multiply_floats(rows_of(scores), rows_of(values),
                      block_of(result.output, 0, queries.rows, head * op.head_dim, op.head_dim), &pool);
    }
  }
  return result;
}

}  // namespace hexlm
