#pragma once

#include "base/matrix.hpp"
#include "image/settings.hpp"

namespace hexlm {

/// What becomes of an image of some size. The tower sees each tile on its own; without tiling there is one.
struct ImageLayout {
  std::vector<Extent2D> steps;  // it is resized to each in turn, as transformers does it
  Extent2D grid;                // of tiles before the overview; empty if the last step gives the only tile
  Extent2D tile_tokens;

  int tiles() const { return static_cast<int>(grid.area()) + 1; }
  int tokens() const { return tiles() * static_cast<int>(tile_tokens.area()); }
};

/// With `most_tokens` above 0, the image is made smaller where it would take more. Throws if it cannot be.
ImageLayout lay_out_image(Extent2D size, const ImageSettings& settings, int most_tokens = 0);

/// What the prompt has before each tile, and behind the last.
std::vector<std::string> texts_around_tiles(const ImageLayout& layout, const ImageSettings& settings);

/// The image's tiles, in the order of the prompt.
std::vector<Image> cut_into_tiles(Image image, const ImageLayout& layout, const ImageSettings& settings);

/// A tile as the tower takes it: window by window, within those token by token, and within those patch by patch.
struct Patches {
  Matrix values;                    // normalized; a row has [channel][frame][y][x]
  std::vector<Position> positions;  // its window, and its row and column among the patches
  std::vector<int> tokens;          // for each of the tower's outputs, its place in reading order
};

/// The tile's sides must be whole tokens.
Patches cut_into_patches(const Image& tile, const ImageSettings& settings);

}  // namespace hexlm
