#pragma once

#include <deque>

#include "npu/qnn/isolated.hpp"

namespace hexlm {

/// Contexts that are compiled ahead of their use, since Qualcomm's compiler takes only one core.
class CompileQueue {
 public:
  using Graphs = std::span<const StaticGraph>;

  /// At most `at_once` binaries exist at a time, with the one in use.
  CompileQueue(const qnn::Target& target, std::deque<Graphs> binaries, const std::vector<Weight>& weights,
               bool share_weights, int at_once)
      : target_(target),
        weights_(weights),
        share_weights_(share_weights),
        at_once_(at_once),
        waiting_(std::move(binaries)) {}

  /// Waits for the next binary, which lasts until the next call. Its failure shows only now.
  qnn::IsolatedContext& next(Reporter& reporter);

 private:
  const qnn::Target& target_;
  const std::vector<Weight>& weights_;
  bool share_weights_;
  int at_once_;
  std::deque<Graphs> waiting_;
  std::deque<qnn::IsolatedContext> started_;
};

/// One for each thread, as far as the memory goes.
int compilers_at_once(int threads, int64_t bytes_each, uint64_t available_bytes);

}  // namespace hexlm
