#include "cpu/linear.hpp"

#include "cpu/blocks.hpp"

namespace hexlm::cpu {
namespace {

Storage storage_of(const Weight& weight) {
  if (is_quantized(weight)) return Storage::Tiles;
  return weight.data.dtype == DType::F16    ? Storage::F16
         : weight.data.dtype == DType::BF16 ? Storage::BF16
                                            : Storage::F32;
}

}  // namespace

void project_block(const Kernels& kernels, const Activations& x, const Projection& projection, Interval rows,
                   Interval channels) {
  const Weight& weight = *projection.weight;
  const Rows<float>& out = projection.out;
  float* corner = out.row(rows.first) + channels.first;
  if (is_quantized(weight) && x.groups != nullptr) {
    kernels.integers.multiply(tile_product(x.groups, weight, rows, channels, corner, out.stride));
  } else {
    const bool tiled = is_quantized(weight);
    const size_t stride = tiled ? weight.layout().tile_bytes() : weight.columns * size_of(weight.data.dtype);
    kernels.floats.multiply({.x = x.floats.row(rows.first),
                             .x_stride = x.floats.stride,
                             .rows = rows.size(),
                             .depth = weight.columns,
                             .weights = weight.data.data.data() + channels.first / (tiled ? kChannels : 1) * stride,
                             .weight_stride = stride,
                             .storage = storage_of(weight),
                             .block = block_of(weight.format),
                             .channels = channels.size(),
                             .out = corner,
                             .out_stride = out.stride,
                             .accumulate = false});
  }
  for (int row = 0; projection.bias != nullptr && row < rows.size(); ++row) {
    float* sums = corner + row * out.stride;
    kernels.floats.add(sums, projection.bias + channels.first, channels.size(), sums);
  }
}

Work project(const Machine& machine, const Activations& x, std::span<const Projection> projections) {
  // The layers' channels are laid end to end, and shared out as if they were one layer's.
  Work work;
  int all_channels = 0;
  for (const Projection& projection : projections) {
    const Weight& weight = *projection.weight;
    all_channels += round_up(weight.rows, kChannelStep);
    const int64_t multiply_adds = int64_t{x.floats.rows} * weight.rows * weight.columns;
    work += {static_cast<int64_t>(weight.data.data.size()), multiply_adds,
             is_quantized(weight) && x.groups != nullptr ? 0 : multiply_adds};
  }
  for_each_block(&machine.pool, x.floats.rows, x.floats.columns, all_channels, [&](Interval rows, Interval share) {
    int start = 0;
    for (const Projection& projection : projections) {
      const Interval channels = {std::max(share.first - start, 0),
                                 std::min(share.end - start, projection.weight->rows)};
      if (channels.size() > 0) project_block(machine.kernels, x, projection, rows, channels);
      start += round_up(projection.weight->rows, kChannelStep);
    }
  });
  return work;
}

}  // namespace hexlm::cpu
