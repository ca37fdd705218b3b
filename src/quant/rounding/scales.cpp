#include "quant/rounding/rounding.hpp"

#include <cmath>

#include "quant/math/algebra.hpp"

namespace hexlm {

float step_to_hold(std::span<const float> values, float top) {
  Range range{0, 0};
  include_values(range, values);
  return std::max(-range.low / (top + 1), range.high / top);
}

IntegerMatrix start_rounding(const Weight& weight, WeightFormat format, float headroom) {
  // The HTP cannot multiply by a vanishing scale. A channel this much weaker than the strongest loses some of its bits.
  constexpr float kLeastShare = 1.0F / 512;
  IntegerMatrix matrix{weight.rows, weight.columns, block_of(format)};
  matrix.values.resize(static_cast<size_t>(weight.rows) * weight.columns);
  if (matrix.block != 0)
    matrix.block_scales.resize(static_cast<size_t>(weight.rows) * ceil_div(weight.columns, matrix.block));
  std::vector<float> values(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    weight.read_row(row, values);
    const float step = headroom * step_to_hold(values, top_integer(matrix.block));
    matrix.channel_scales.push_back(matrix.block == 0 ? step : step / kTopBlockScale);
  }
  const float least = std::ranges::max(matrix.channel_scales) * kLeastShare;
  for (float& scale : matrix.channel_scales) scale = std::isnormal(least) ? std::max(scale, least) : 1;
  return matrix;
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
