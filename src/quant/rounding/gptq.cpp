#include "quant/rounding/rounding.hpp"

#include <array>
#include <cmath>

#include "quant/math/algebra.hpp"

namespace hexlm {
namespace {

constexpr int kSweepPanel = 64;  // columns that are rounded one by one between two products
constexpr int kCandidates = 8;   // block scales that are tried side by side, as one vector
constexpr int kWidestBlock = 32;
constexpr float kFeedbackHeadroom = 1.1;  // making up for errors pushes some weights past the largest original one
constexpr int kWaves = 16;                // rows of one wave are rounded at once, and so cannot make up for one another

using Lanes = std::array<float, kCandidates>;

/// One row's part of a panel. Columns are rounded from last to first.
struct PanelRow {
  const Matrix& lower;  // the panel's diagonal block of L
  const float* weights;
  float* sums;    // of errors times L, so far; at the end, what is left of the objective
  float* errors;  // weight - rounded
  int8_t* integers;

  void settle(int column, float integer, float step) const {
    integers[column] = static_cast<int8_t>(integer);
    const float error = errors[column] = weights[column] - integer * step;
    const float* factors = lower.row(column).data();
    for (int i = 0; i <= column; ++i) sums[i] += error * factors[i];
  }

  float target(int column) const { return weights[column] + sums[column] / lower.row(column)[column]; }

  void round(int first, int end, float step, float top) const {
    for (int column = end - 1; column >= first; --column)
      settle(column, round_to_integer(target(column) / step, top), step);
  }

  float best_block_scale(int first, int end, float channel_scale) const {
    std::array<float, kWidestBlock> targets{};
    std::array<Lanes, kWidestBlock> trial_sums{};
    for (int column = first; column < end; ++column) {
      targets[column - first] = target(column);
      trial_sums[column - first].fill(sums[column]);
    }
    const float holds = step_to_hold(targets, 7) / channel_scale;
    const float lowest = std::clamp(std::round(holds) - 3, 1.0F, kTopBlockScale - kCandidates + 1);
    Lanes steps{};
    Lanes losses{};
    for (int lane = 0; lane < kCandidates; ++lane) steps[lane] = (lowest + static_cast<float>(lane)) * channel_scale;
    for (int column = end - 1; column >= first; --column) {
      const float* factors = lower.row(column).data();
      const float pivot = factors[column];
      const float weight = weights[column];
      Lanes trial_errors{};
      for (int lane = 0; lane < kCandidates; ++lane) {
        const float sum = trial_sums[column - first][lane];
        trial_errors[lane] = weight - steps[lane] * round_to_integer((weight + sum / pivot) / steps[lane], 7);
        const float left = sum + trial_errors[lane] * pivot;
        losses[lane] += left * left;
      }
      for (int i = first; i < column; ++i) {
        for (int lane = 0; lane < kCandidates; ++lane) trial_sums[i - first][lane] += trial_errors[lane] * factors[i];
      }
    }
    return lowest + static_cast<float>(std::ranges::min_element(losses) - losses.begin());
  }
};

class FeedbackRounding {
 public:
  FeedbackRounding(const Weight& weight, WeightFormat format, const Matrix& upper, Matrix offsets,
                   std::span<const OutputBlock> outputs)
      : weight_(weight),
        upper_(upper),
        offsets_(std::move(offsets)),
        outputs_(outputs),
        result_(start_rounding(weight, format, kFeedbackHeadroom)) {
    for (const OutputBlock& block : outputs) left_.emplace_back(weight.columns, block.lower.rows);
    for (int first = 0; first < upper.rows; first += kSweepPanel) {
      const int width = std::min(kSweepPanel, upper.rows - first);
      Matrix& lower = panels_.emplace_back(width, width);
      for (int i = 0; i < width; ++i) {
        for (int j = 0; j <= i; ++j) lower.row(i)[j] = upper.row(first + j)[first + i];
      }
    }
  }

  /// A row to round. If it has a block, it stands there at `place`, and the rows from `done` on are rounded already.
  struct Member {
    int row;
    int block = -1;
    int place = 0;
    int done = 0;
  };

  void round(std::span<const Member> members) {
    const int count = static_cast<int>(members.size());
    Matrix weights(count, weight_.columns);
    Matrix sums(count, weight_.columns);
    Matrix errors(count, weight_.columns);
    for (int i = 0; i < count; ++i) {
      weight_.read_row(members[i].row, weights.row(i));
    }
    add_earlier_rows(members, sums);
    const Matrix inherited = sums;
    for (int i = 0; i < count; ++i)
      std::ranges::transform(sums.row(i), offsets_.row(members[i].row), sums.row(i).begin(), std::plus<>());
    for (int panel = static_cast<int>(panels_.size()) - 1; panel >= 0; --panel) {
      const int first = panel * kSweepPanel;
      const int width = panels_[panel].rows;
      const int later = weight_.columns - first - width;
      multiply_floats(view_of(errors, 0, count, first + width, later),
                      view_of(upper_, first, width, first + width, later), block_of(sums, 0, count, first, width),
                      nullptr, true);
      for (int i = 0; i < count; ++i) {
        const size_t row = members[i].row;
        round_panel(row, first,
                    {panels_[panel], &weights.row(i)[first], &sums.row(i)[first], &errors.row(i)[first],
                     &result_.values[row * weight_.columns + first]});
      }
    }
    // What others left is not a row's own error.
    for (int column = 0; column < weight_.columns && !outputs_.empty(); ++column) {
      for (int i = 0; i < count; ++i)
        left_[members[i].block].row(column)[members[i].place] = sums.row(i)[column] - inherited.row(i)[column];
    }
  }

  Weight finish() {
    lift_dead_channels(result_);
    return pack_weight(weight_.name, result_);
  }

 private:
  void add_earlier_rows(std::span<const Member> members, Matrix& sums) const {
    for (int first = 0, end = 0; first < sums.rows && !outputs_.empty(); first = end) {
      const auto [row, block, place, done] = members[first];
      while (end < sums.rows && members[end].block == block) ++end;
      const Matrix& lower = outputs_[block].lower;
      Matrix factors(end - first, lower.rows - done);
      for (int i = 0; i < factors.rows; ++i) {
        for (int j = 0; j < factors.columns; ++j)
          factors.row(i)[j] = lower.row(done + j)[place + i] / lower.row(place + i)[place + i];
      }
      multiply_floats(rows_of(factors), view_of(left_[block], 0, sums.columns, done, factors.columns),
                      block_of(sums, first, factors.rows, 0, sums.columns), nullptr);
    }
  }

  void round_panel(size_t row, int offset, const PanelRow& panel) {
    const float channel_scale = result_.channel_scales[row];
    const int block = result_.block;
    if (block == 0) return panel.round(0, panel.lower.rows, channel_scale, top_integer(block));
    for (int first = round_up(panel.lower.rows, block) - block; first >= 0; first -= block) {
      const int end = std::min(first + block, panel.lower.rows);
      const float scale = panel.best_block_scale(first, end, channel_scale);
      result_.block_scales[row * ceil_div(weight_.columns, block) + (offset + first) / block] =
          static_cast<uint8_t>(scale);
      panel.round(first, end, scale * channel_scale, top_integer(block));
    }
  }

  const Weight& weight_;
  const Matrix& upper_;
  std::vector<Matrix> panels_;
  Matrix offsets_;
  std::span<const OutputBlock> outputs_;
  std::vector<Matrix> left_;  // for each block, [inputs, places]: of the rows that are done, (W - Q) * L + offsets
  IntegerMatrix result_;
};

}  // namespace

Weight round_with_feedback(const Weight& weight, WeightFormat format, const Matrix& upper, Matrix offsets,
                           std::span<const OutputBlock> outputs, ThreadPool& pool) {
  FeedbackRounding rounding(weight, format, upper, std::move(offsets), outputs);
  const auto round_wave = [&](std::span<const FeedbackRounding::Member> wave) {
    constexpr size_t kMostRows = 96;  // of a task, which passes over all of `upper` for them
    const size_t each = std::clamp<size_t>(ceil_div(wave.size(), pool.size()), 1, kMostRows);
    pool.for_each(static_cast<int>(ceil_div(wave.size(), each)), [&](int task, int /*thread*/) {
      rounding.round(wave.subspan(task * each, std::min(each, wave.size() - task * each)));
    });
  };
  std::vector<FeedbackRounding::Member> wave;
  for (int row = 0; outputs.empty() && row < weight.rows; ++row) wave.push_back({row});
  for (int index = kWaves; index > 0; --index, wave.clear()) {
    for (int number = 0; number < std::ssize(outputs); ++number) {
      const OutputBlock& block = outputs[number];
      const int end = block.lower.rows * index / kWaves;
      for (int place = block.lower.rows * (index - 1) / kWaves; place < end; ++place) {
        wave.push_back({block.rows[place], number, place, end});
      }
    }
    if (!wave.empty()) round_wave(wave);
  }
  return rounding.finish();
}

}  // namespace hexlm
