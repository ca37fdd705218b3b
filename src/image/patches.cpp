#include "image/layout.hpp"

#include <algorithm>
#include <numeric>

namespace hexlm {
namespace {

void copy_patch(const Image& tile, int left, int top, const ImageSettings& s, float* out) {
  for (int channel = 0; channel < Image::kChannels; ++channel) {
    for (int line = 0; line < s.frames * s.patch; ++line) {
      const uint8_t* in = tile.at(left, top + line % s.patch) + channel;
      for (int x = 0; x < s.patch; ++x, in += Image::kChannels)
        *out++ = (static_cast<float>(*in) - s.mean[channel]) / s.deviation[channel];
    }
  }
}

}  // namespace

std::vector<Image> cut_into_tiles(Image image, const ImageLayout& layout, const ImageSettings& settings) {
  for (const Extent2D step : layout.steps) image = resize(std::move(image), step, settings.filter);
  const Extent2D size = {layout.tile_tokens.width * settings.token_side(),
                         layout.tile_tokens.height * settings.token_side()};
  std::vector<Image> tiles;
  tiles.reserve(layout.tiles());
  for (int index = 0; index < layout.grid.area(); ++index)
    tiles.push_back(image.crop(index % layout.grid.width * size.width, index / layout.grid.width * size.height, size));
  tiles.push_back(resize(std::move(image), size, settings.filter));
  return tiles;
}

Patches cut_into_patches(const Image& tile, const ImageSettings& settings) {
  const int merge = settings.merge;
  const Extent2D grid = {tile.size.width / settings.token_side(), tile.size.height / settings.token_side()};
  const auto window_of = [&, side = settings.window](int token) {
    return side == 0 ? 0 : token / grid.width / side * ceil_div(grid.width, side) + token % grid.width / side;
  };
  Patches patches{.values = {static_cast<int>(grid.area()) * merge * merge, settings.patch_values()},
                  .tokens = std::vector<int>(grid.area())};
  std::iota(patches.tokens.begin(), patches.tokens.end(), 0);
  std::ranges::stable_sort(patches.tokens, {}, window_of);
  for (const int token : patches.tokens) {
    for (int inner = 0; inner < merge * merge; ++inner) {
      const int y = token / grid.width * merge + inner / merge;
      const int x = token % grid.width * merge + inner % merge;
      copy_patch(tile, x * settings.patch, y * settings.patch, settings,
                 patches.values.row(static_cast<int>(patches.positions.size())).data());
      patches.positions.push_back({window_of(token), y, x});
    }
  }
  return patches;
}

}  // namespace hexlm
