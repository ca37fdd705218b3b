#include "cpu/shortlist.hpp"

#include <array>
#include <cmath>
#include <cstring>

#include "cpu/shares.hpp"

namespace hexlm::cpu {
namespace {

// Tiles of tokens are refined from the likeliest on, until the others' best tokens together are this unlikely.
constexpr double kLeftProbability = 0.002;
constexpr int kFewestTiles = 128;  // so that the usual top-k sees no coarse logit
constexpr int kMostTiles = 1280;

constexpr int kLeastVocabulary = 2 * kMostTiles * kChannels;  // or the two passes could read more than one
constexpr int kCoarseBlock = 32;
constexpr int kLine = TileLayout::kLineBytes;
constexpr int kLane = TileLayout::kLaneBytes;

// An int8 weight is taken for a nibble of under 7.5 in magnitude, times a block scale of up to 16, times this.
constexpr float kCoarseStep = 128 / (7.5F * 16);

/// Rounds the lines of one block of int8 weights to half as many of nibbles. Returns each channel's scale less 1.
std::array<uint8_t, kChannels> round_block(const uint8_t* __restrict lines, uint8_t* __restrict nibbles) {
  constexpr int kBlockLines = kCoarseBlock / kLane;
  constexpr int kFractionBits = 11;
  static constexpr auto kFactors = [] {
    std::array<int16_t, 16> factors = {};
    for (int scale = 1; scale <= 16; ++scale)
      factors[scale - 1] = static_cast<int16_t>((1 << kFractionBits) / (kCoarseStep * static_cast<float>(scale)));
    return factors;
  }();

  std::array<uint8_t, kLine> peaks = {};
  for (int line = 0; line < kBlockLines; ++line) {
    for (int i = 0; i < kLine; ++i) {
      const uint8_t stored = lines[line * kLine + i];
      peaks[i] = std::max({peaks[i], stored, static_cast<uint8_t>(~stored)});
    }
  }
  std::array<uint8_t, kChannels> scales;
  std::array<int16_t, kLine> factors;
  for (int channel = 0; channel < kChannels; ++channel) {
    const auto* own = &peaks[channel * kLane];
    scales[channel] = (std::max({own[0], own[1], own[2], own[3]}) - 128) / 8;
    std::fill_n(&factors[channel * kLane], kLane, kFactors[scales[channel]]);
  }
  const auto nibble = [&](int line, int i) {
    constexpr int kOffsetAndHalf = 17 << (kFractionBits - 1);
    return static_cast<uint16_t>((lines[line * kLine + i] - 128) * factors[i] + kOffsetAndHalf) >> kFractionBits;
  };
  for (int line = 0; line < kBlockLines; line += 2) {
    for (int i = 0; i < kLine; ++i) nibbles[line / 2 * kLine + i] = nibble(line, i) | nibble(line + 1, i) << 4;
  }
  return scales;
}

/// `coarse` is zeroed.
void round_tile(const uint8_t* tile, const TileLayout& layout, uint8_t* coarse, const TileLayout& coarse_layout) {
  std::array<float, kChannels> channel_scales;
  std::memcpy(channel_scales.data(), tile, kLine);
  for (float& scale : channel_scales) scale *= kCoarseStep;
  std::memcpy(coarse, channel_scales.data(), kLine);
  for (int input = 0; input < layout.padded_columns(); input += kCoarseBlock) {
    const auto scales = round_block(tile + layout.weight_line(input), coarse + coarse_layout.weight_line(input));
    const int block = input / kCoarseBlock % TileLayout::kSpanBlocks;
    uint8_t* line = coarse + coarse_layout.scale_line(input) + block / 2;
    for (int channel = 0; channel < kChannels; ++channel) line[channel * kLane] |= scales[channel] << block % 2 * 4;
  }
}

}  // namespace

std::optional<Weight> make_coarse_head(const Graph& graph, ThreadPool& pool) {
  if (graph.outputs.front().name != kLogits || !graph.nodes.back().is<Linear>()) return std::nullopt;
  const Weight& head = graph.weights[graph.head_weight()];
  if (head.format != WeightFormat::Int8 || head.rows < kLeastVocabulary) return std::nullopt;

  Weight coarse = {head.name, head.rows, head.columns, WeightFormat::Lpbq32};
  const TileLayout from = head.layout();
  const TileLayout to = coarse.layout();
  Buffer tiles(to.bytes());
  for_each_row(pool, {0, to.tiles()}, [&](int tile) {
    round_tile(&head.data.data.as<uint8_t>()[tile * from.tile_bytes()], from,
               &tiles.as<uint8_t>()[tile * to.tile_bytes()], to);
  });
  coarse.data = {DType::U8, {to.tiles(), static_cast<int64_t>(to.tile_bytes())}, std::move(tiles).freeze()};
  return coarse;
}

Shortlister::Shortlister(const Machine& machine, const Weight& coarse)
    : machine_(machine), coarse_(coarse), tiles_(coarse.layout().tiles()) {}

std::span<const Shortlister::RankedTile> Shortlister::likeliest_tiles(const float* logits) {
  for (int tile = 0; tile < std::ssize(tiles_); ++tile) {
    float best = -INFINITY;  // which also keeps NaN out of the ranking
    for (int token = tile * kChannels; token < std::min((tile + 1) * kChannels, coarse_.rows); ++token)
      best = std::max(best, logits[token]);
    tiles_[tile] = {best, tile};
  }
  const auto is_better = [](RankedTile a, RankedTile b) {
    return a.best > b.best || (a.best == b.best && a.tile < b.tile);
  };
  std::ranges::nth_element(tiles_, tiles_.begin() + kMostTiles, is_better);
  std::sort(tiles_.begin(), tiles_.begin() + kMostTiles, is_better);

  const auto weight_of = [top = tiles_.front().best](float logit) { return std::exp(logit - top); };
  double all = 0;
  for (const RankedTile& tile : tiles_) all += weight_of(tile.best);
  size_t count = 0;
  for (double left = all; count < kFewestTiles || (count < kMostTiles && left > kLeftProbability * all); ++count)
    left -= weight_of(tiles_[count].best);
  const std::span likeliest = std::span(tiles_).first(count);
  std::ranges::sort(likeliest, {}, &RankedTile::tile);
  return likeliest;
}

Work Shortlister::project(const Activations& x, const Projection& head) {
  const Projection coarse = {&coarse_, head.bias, head.out};
  Work work = cpu::project(machine_, x, {&coarse, 1});
  for (int row = 0; row < head.out.rows; ++row) {
    const std::span likeliest = likeliest_tiles(head.out.row(row));
    for_each_row(machine_.pool, {0, static_cast<int>(likeliest.size())}, [&](int index) {
      const int first = likeliest[index].tile * kChannels;
      project_block(machine_.kernels, x, head, {row, row + 1}, {first, std::min(first + kChannels, coarse_.rows)});
    });
    work += {std::ssize(likeliest) * static_cast<int64_t>(head.weight->layout().tile_bytes()),
             std::ssize(likeliest) * kChannels * coarse_.columns};
  }
  return work;
}

}  // namespace hexlm::cpu
