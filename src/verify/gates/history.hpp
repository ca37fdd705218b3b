#pragma once

#include <optional>

#include "base/thread_pool.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// All rows of one plane of a state, kept apart from the program's own ring as its graphs gave them.
class PieceHistory {
 public:
  explicit PieceHistory(const ProgramBuffer& buffer) : row_bytes_(buffer.row_bytes()) {}

  int rows() const { return static_cast<int>(stored_.size() / row_bytes_); }

  /// Forgets the rows from `past` on, and adds these.
  void write(int past, const Encoding& encoding, std::span<const std::byte> rows);

  /// How the rows that a graph needs differ from those that were written, if they do. It reads them from a ring that
  /// has the first of them at `place`.
  std::optional<std::string> difference(RowSpan needed, int place, const Encoding& encoding,
                                        std::span<const std::byte> ring) const;

  /// From row `first` on.
  Matrix values(int first = 0) const;

 private:
  size_t row_bytes_;
  Encoding encoding_;
  std::vector<std::byte> stored_;
};

using StateHistory = std::vector<PieceHistory>;

struct Attended {
  Matrix output;
  std::vector<char> leaves_range;  // for each row, whether a head's best score lies outside what the NPU holds
};

/// Attention by its definition, for the history's last rows, which have these positions. Its shares are rounded as the
/// HTP rounds them.
Attended attend(const Attention& op, const Matrix& queries, std::span<const Position> positions,
                const StateHistory& history, ThreadPool& pool);

}  // namespace hexlm
