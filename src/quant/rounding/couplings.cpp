#include "quant/rounding/couplings.hpp"

#include <cmath>
#include <numeric>

#include "quant/math/algebra.hpp"

namespace hexlm {
namespace {

constexpr int kMostWidth = 640;  // of a block; wider ones gain little
constexpr size_t kTrialBlocks = 2;
constexpr std::array kDistrusts = {0.1F, 0.4F, 1.6F, 6.4F};  // shares by which the diagonal is raised

/// The whole symmetric matrix, in that order, from its lower triangle.
Matrix reordered(const Matrix& gram, const std::vector<int>& order) {
  Matrix result(gram.rows, gram.rows);
  for (int i = 0; i < gram.rows; ++i) {
    for (int j = 0; j < gram.rows; ++j)
      result.row(i)[j] = gram.row(std::max(order[i], order[j]))[std::min(order[i], order[j])];
  }
  return result;
}

OutputBlock factor(const Matrix& gram, float distrust, ThreadPool& pool) {
  constexpr float kDamping = 0.05;
  std::vector<int> order(gram.rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return gram.row(i)[i]; });
  Matrix sorted = reordered(gram, order);
  for (int i = 0; i < gram.rows; ++i) sorted.row(i)[i] *= 1 + distrust;
  return {std::move(order), damped_cholesky(sorted, kDamping, pool)};
}

/// What errors of size 1 cost on rows with this Gram matrix, when they are fed back as the block says.
double loss_with_feedback(const OutputBlock& block, const Matrix& gram, ThreadPool& pool) {
  Matrix whitened = reordered(gram, block.rows);
  solve_transposed(whitened, block.lower, pool);
  whitened = transposed(whitened);
  solve_transposed(whitened, block.lower, pool);
  double loss = 0;
  for (int i = 0; i < gram.rows; ++i) loss += whitened.row(i)[i] * std::pow(block.lower.row(i)[i], 2);
  return loss;
}

double trace_of(const Matrix& matrix) {
  double sum = 0;
  for (int i = 0; i < matrix.rows; ++i) sum += matrix.row(i)[i];
  return sum;
}

}  // namespace

void CouplingEstimator::add(Matrix rows, size_t window, ThreadPool& pool) {
  for (int row = 0; row < rows.rows; ++row) {
    const float factor = 1 / length_of(rows.row(row));
    for (float& value : rows.row(row)) value *= factor;
  }
  const int width = round_up(ceil_div(rows.columns, ceil_div(rows.columns, kMostWidth)), TileLayout::kGroup);
  for (int first = width * static_cast<int>(grams_.size()); first < rows.columns; first += width) {
    const int size = std::min(width, rows.columns - first);
    grams_.push_back({Matrix(size, size), Matrix(size, size)});
  }
  const auto add_block = [&](int index, ThreadPool& own) {
    Matrix& gram = grams_[index][window % 2];
    add_gram(gram, rows_of(transposed(rows.block(0, rows.rows, index * width, gram.rows))), own);
  };
  if (grams_.size() == 1) return add_block(0, pool);
  pool.for_each(static_cast<int>(grams_.size()), [&](int index, int /*thread*/) {
    ThreadPool alone(1);
    add_block(index, alone);
  });
}

CouplingEstimator::Trial CouplingEstimator::best_trial(ThreadPool& pool) const {
  constexpr double kWorthwhile = 0.98;
  const size_t trials = std::min(kTrialBlocks, grams_.size());
  const auto trial = [&](size_t i) -> const Halves& { return grams_[(2 * i + 1) * grams_.size() / (2 * trials)]; };
  double plain = 0;
  for (size_t i = 0; i < trials; ++i) plain += trace_of(trial(i)[1]);
  std::array<double, kDistrusts.size()> losses{};
  pool.for_each(static_cast<int>(losses.size()), [&](int choice, int /*thread*/) {
    ThreadPool alone(1);
    for (size_t i = 0; i < trials; ++i)
      losses[choice] += loss_with_feedback(factor(trial(i)[0], kDistrusts[choice], alone), trial(i)[1], alone);
  });
  const auto* best = std::ranges::min_element(losses);
  return *best < kWorthwhile * plain ? Trial{kDistrusts[best - losses.begin()], *best / plain} : Trial();
}

Couplings CouplingEstimator::finish(ThreadPool& pool) const {
  const Trial best = best_trial(pool);
  if (best.loss_left == 1) return {};
  Couplings result{.loss_left = best.loss_left};
  int first = 0;
  for (const Halves& halves : grams_) {
    Matrix gram = halves[0];
    add_scaled(gram, halves[1]);
    OutputBlock& block = result.blocks.emplace_back(factor(gram, best.distrust, pool));
    for (int& row : block.rows) row += first;
    first += gram.rows;
  }
  return result;
}

}  // namespace hexlm
