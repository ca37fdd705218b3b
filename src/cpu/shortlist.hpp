#pragma once

#include <optional>

#include "cpu/linear.hpp"

// Decode is bound by memory, and the head is up to two fifths of it. Few tokens are likely, though. So a copy of the
// head in 4 bits finds those, and only their logits are computed in 8.
namespace hexlm::cpu {

/// The copy. Nothing unless the graph ends in an int8 head that is large enough to gain from one.
std::optional<Weight> make_coarse_head(const Graph& graph, ThreadPool& pool);

class Shortlister {
 public:
  /// Both must outlive it.
  Shortlister(const Machine& machine, const Weight& coarse);

  /// As `project` for the head. A row's result does not depend on the other rows.
  Work project(const Activations& x, const Projection& head);

 private:
  struct RankedTile {
    float best;  // of its coarse logits
    int tile;
  };

  /// In the order of memory.
  std::span<const RankedTile> likeliest_tiles(const float* logits);

  const Machine& machine_;
  const Weight& coarse_;
  std::vector<RankedTile> tiles_;
};

}  // namespace hexlm::cpu
