#include "quant/rounding/rounding.hpp"

#include <cmath>

namespace hexlm {
namespace {

float int4_error(std::span<const float> values, float step) {
  float sum = 0;
  for (const float value : values) {
    const float error = value - step * round_to_integer(value / step, 7);
    sum += error * error;
  }
  return sum;
}

void round_row(std::span<const float> values, int row, IntegerMatrix& matrix) {
  const float channel_scale = matrix.channel_scales[row];
  int8_t* out = &matrix.values[static_cast<size_t>(row) * matrix.columns];
  if (matrix.block == 0) {
    for (size_t i = 0; i < values.size(); ++i)
      out[i] = static_cast<int8_t>(round_to_integer(values[i] / channel_scale, 127));
    return;
  }
  for (size_t first = 0; first < values.size(); first += matrix.block) {
    const std::span block = values.subspan(first, std::min<size_t>(matrix.block, values.size() - first));
    float scale = std::clamp<float>(std::ceil(step_to_hold(block, 7) / channel_scale), 1, kTopBlockScale);
    // One lower clips the block's peak a little, and serves all its other values better.
    if (scale > 1 && int4_error(block, (scale - 1) * channel_scale) < int4_error(block, scale * channel_scale)) --scale;
    matrix.block_scales[row * ceil_div(values.size(), matrix.block) + first / matrix.block] =
        static_cast<uint8_t>(scale);
    for (const float value : block) *out++ = static_cast<int8_t>(round_to_integer(value / (scale * channel_scale), 7));
  }
}

}  // namespace

Weight round_to_nearest(const Weight& weight, WeightFormat format) {
  IntegerMatrix matrix = start_rounding(weight, format);
  std::vector<float> values(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    weight.read_row(row, values);
    round_row(values, row, matrix);
  }
  weight.page_out();
  lift_dead_channels(matrix);
  return pack_weight(weight.name, matrix);
}

Graph int8_stand_in(Graph graph, const WeightStore& store, ThreadPool& pool, Reporter& reporter) {
  std::vector<Weight*> matrices;
  for (const Node& node : graph.nodes) {
    if (const auto* linear = node.as<Linear>()) matrices.push_back(&graph.weights[linear->weight]);
    for (const WeightId id : node.is<Experts>() ? weights_of(node.op) : std::vector<WeightId>())
      matrices.push_back(&graph.weights[id]);
  }
  const int count = static_cast<int>(matrices.size());
  const int batch = 4 * pool.size();
  Progress progress(reporter, "rounding weights", count);
  for (int first = 0; first < count; first += batch) {
    const std::span some = std::span(matrices).subspan(first, std::min(batch, count - first));
    std::vector<Weight> rounded(some.size());
    pool.for_each(static_cast<int>(some.size()),
                  [&](int task, int /*thread*/) { rounded[task] = round_to_nearest(*some[task], WeightFormat::Int8); });
    for (size_t i = 0; i < some.size(); ++i) *some[i] = store.on_disk(rounded[i]);
    progress.advance(std::ssize(some));
  }
  return graph;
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

}  // namespace hexlm
