#pragma once

#include <optional>

#include "base/thread_pool.hpp"
#include "graph/graph.hpp"
#include "npu/encoding.hpp"

namespace hexlm {

/// The keys or the values of one KV head, kept apart from the program's own cache as its graphs gave them.
class HeadHistory {
 public:
  explicit HeadHistory(int width) : width_(width) {}

  int rows() const { return static_cast<int>(stored_.size() / width_); }

  /// Forgets the rows from `past` on, and adds these.
  void write(int past, const Encoding& encoding, std::span<const std::byte> rows);

  /// How the first `past` rows that a graph reads differ from those that were written, if they do.
  std::optional<std::string> difference(int past, const Encoding& encoding, std::span<const std::byte> cache) const;

  Matrix values() const;

 private:
  size_t width_;
  Encoding encoding_;
  std::vector<std::byte> stored_;
};

struct CacheHistory {
  std::vector<HeadHistory> keys;
  std::vector<HeadHistory> values;
};

struct Attended {
  Matrix output;
  std::vector<char> leaves_range;  // for each row, whether a head's best score lies outside what the NPU holds
};

/// Attention by its definition, for the history's last rows, which have these positions. Its shares are rounded as the
/// HTP rounds them.
Attended attend(const Attention& op, const Matrix& queries, std::span<const Position> positions,
                const CacheHistory& history, ThreadPool& pool);

}  // namespace hexlm
