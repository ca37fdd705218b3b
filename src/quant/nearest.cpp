#include "quant/nearest.hpp"

#include <cmath>

namespace hexlm {
namespace {

constexpr int kTopBlockScale = 16;

// The HTP cannot multiply by a vanishing scale. A channel this much weaker than the strongest loses some of its bits.
constexpr float kLeastScaleShare = 1.0F / 512;

float round_within(float value, float low, float high) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return std::min(std::max(low, value), high) + kDropsFraction - kDropsFraction;
}

/// The step at which the integers from -top - 1 to top just hold the values.
float step_to_hold(std::span<const float> values, float top) {
  Range range{0, 0};
  for (const float value : values) range.include(value);
  return std::max(-range.low / (top + 1), range.high / top);
}

float int4_error(std::span<const float> values, float step) {
  float sum = 0;
  for (const float value : values) {
    const float error = value - step * round_within(value / step, -8, 7);
    sum += error * error;
  }
  return sum;
}

void round_row(std::span<const float> values, int row, IntegerMatrix& matrix) {
  const float channel_scale = matrix.channel_scales[row];
  int8_t* out = &matrix.values[static_cast<size_t>(row) * matrix.columns];
  if (matrix.block == 0) {
    for (size_t i = 0; i < values.size(); ++i)
      out[i] = static_cast<int8_t>(round_within(values[i] / channel_scale, -128, 127));
    return;
  }
  for (size_t first = 0; first < values.size(); first += matrix.block) {
    const std::span block = values.subspan(first, std::min<size_t>(matrix.block, values.size() - first));
    float scale = std::clamp<float>(std::ceil(step_to_hold(block, 7) / channel_scale), 1, kTopBlockScale);
    // One lower clips the block's peak a little, and serves all its other values better.
    if (scale > 1 && int4_error(block, (scale - 1) * channel_scale) < int4_error(block, scale * channel_scale)) --scale;
    matrix.block_scales.push_back(static_cast<uint8_t>(scale));
    for (const float value : block) *out++ = static_cast<int8_t>(round_within(value / (scale * channel_scale), -8, 7));
  }
}

}  // namespace

Weight round_to_nearest(const Weight& weight, WeightFormat format) {
  IntegerMatrix matrix{weight.rows, weight.columns, block_of(format)};
  matrix.values.resize(static_cast<size_t>(weight.rows) * weight.columns);
  std::vector<float> values(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    weight.read_row(row, values);
    matrix.channel_scales.push_back(matrix.block == 0 ? step_to_hold(values, 127)
                                                      : step_to_hold(values, 7) / kTopBlockScale);
  }
  const float largest = std::ranges::max(matrix.channel_scales);
  for (int row = 0; row < weight.rows; ++row) {
    float& scale = matrix.channel_scales[row];
    scale = std::isnormal(largest * kLeastScaleShare) ? std::max(scale, largest * kLeastScaleShare) : 1;
    weight.read_row(row, values);
    round_row(values, row, matrix);
  }
  lift_dead_channels(matrix);
  return pack_weight(weight.name, matrix);
}

void round_to_nearest(Graph& graph, const std::vector<WeightFormat>& formats, ThreadPool& pool, Reporter& reporter) {
  const int count = static_cast<int>(graph.weights.size());
  const int batch = 16 * pool.size();
  Progress progress(reporter, "rounding weights", count);
  for (int first = 0; first < count; first += batch) {
    const int size = std::min(batch, count - first);
    pool.for_each(size, [&](int task, int /*thread*/) {
      Weight& weight = graph.weights[first + task];
      if (weight.format != formats[first + task]) weight = round_to_nearest(weight, formats[first + task]);
    });
    progress.advance(size);
  }
}

void lift_dead_channels(IntegerMatrix& matrix) {
  const float largest = std::ranges::max(matrix.channel_scales);
  for (int row = 0; row < matrix.rows; ++row) {
    const std::span values =
        std::span(matrix.values).subspan(static_cast<size_t>(row) * matrix.columns, matrix.columns);
    if (matrix.channel_scales[row] == 0) std::ranges::fill(values, 0);
    if (std::ranges::all_of(values, [](int8_t value) { return value == 0; }))
      matrix.channel_scales[row] = largest > 0 ? largest : 1;
  }
}

}  // namespace hexlm
