#pragma once

#include "cpu/kernels/kernels.hpp"
#include "cpu/shares.hpp"
#include "graph/weight.hpp"

// How a matrix product is cut into calls of a kernel.
namespace hexlm::cpu {

inline constexpr int kChannelStep = 2 * kChannels;  // the widest panel of the quantized kernels
inline constexpr int kBlockRows = 256;              // their inputs stay in the L2 cache while the weights pass

/// Calls `body(rows, channels)` for blocks that cover the output, in parallel if there is a pool.
template <class Body>
void for_each_block(ThreadPool* pool, int rows, int depth, int channels, const Body& body) {
  constexpr int kLeastMultiplyAdds = 1 << 20;  // in a shorter task, the streams from memory hardly get going
  const int least_steps = 1 + kLeastMultiplyAdds / kChannelStep / std::max(rows, 1) / depth;
  const int bands = ceil_div(rows, kBlockRows);
  const Shares shares(ceil_div(channels, kChannelStep), pool == nullptr ? 1 : pool->size(), least_steps);
  const auto run = [&](int task, int /*thread*/) {
    const int first_row = task % bands * kBlockRows;
    const Interval steps = shares[task / bands];
    if (steps.size() == 0) return;
    body(Interval{first_row, std::min(first_row + kBlockRows, rows)},
         Interval{steps.first * kChannelStep, std::min(steps.end * kChannelStep, channels)});
  };
  if (pool != nullptr) return pool->for_each(bands * shares.tasks(), run);
  for (int task = 0; task < bands; ++task) run(task, 0);
}

/// One block of the product of `x` and a quantized weight, whose first output goes to `corner`.
template <class Out>
TileProduct<Out> tile_product(const InputGroup* x, const Weight& weight, Interval rows, Interval channels, Out* corner,
                              size_t stride) {
  const TileLayout layout = weight.layout();
  const int groups = layout.padded_columns() / kGroup;
  return {.x = x + static_cast<size_t>(rows.first) * groups,
          .rows = rows.size(),
          .groups = groups,
          .tiles = weight.data.data.data() + channels.first / kChannels * layout.tile_bytes(),
          .tile_bytes = layout.tile_bytes(),
          .block = layout.block,
          .channels = channels.size(),
          .out = corner,
          .out_stride = stride};
}

}  // namespace hexlm::cpu
