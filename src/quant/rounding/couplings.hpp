#pragma once

#include <array>

#include "quant/rounding/rounding.hpp"

namespace hexlm {

struct Couplings {
  std::vector<OutputBlock> blocks;  // none if the channels do not go together
  double loss_left = 1;             // the share of plain rounding's loss that feedback leaves, on rows not yet seen
};

/// Finds how far neighbouring channels go together, so that one can make up for another's error.
///
/// Most correlations in a few thousand rows are chance, and feedback along those adds error. So they are believed
/// only as far as pays from one half of the windows to the other.
class CouplingEstimator {
 public:
  /// Only the directions of the rows count, since a few long ones would hide all others.
  void add(Matrix rows, size_t window, ThreadPool& pool);

  Couplings finish(ThreadPool& pool) const;

  /// That of `finish`, and quicker.
  double loss_left(ThreadPool& pool) const { return best_trial(pool).loss_left; }

 private:
  struct Trial {
    float distrust = 0;
    double loss_left = 1;
  };
  Trial best_trial(ThreadPool& pool) const;

  using Halves = std::array<Matrix, 2>;
  std::vector<Halves> grams_;  // the diagonal blocks of the Gram matrix
};

}  // namespace hexlm
