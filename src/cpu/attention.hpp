#pragma once

#include "cpu/kv_cache.hpp"

namespace hexlm::cpu {

/// Runs attention nodes, and owns their scratch memory.
///
/// A query attends to each segment of the cache on its own, and the partials are joined from first to last. Segments
/// lie at fixed rows, so the result is the same whether one thread walks through them or many take one each.
class Attender {
 public:
  explicit Attender(const Machine& machine) : machine_(machine) {}

  /// Makes room, so that `run` allocates nothing for this op.
  void reserve(const Attention& op, int context);

  /// The first query belongs to row `first` of the cache, which already holds the rows of all the queries.
  /// The positions are as `rows_seen` takes them.
  Work run(const Attention& op, const KvCache& cache, int first, Rows<const float> queries, Rows<float> out,
           std::span<const Position> positions = {});

 private:
  Machine machine_;
  Buffer scratch_;   // for each thread
  Buffer partials_;  // for each segment, when threads share them out
};

}  // namespace hexlm::cpu
