#pragma once

#include "base/matrix.hpp"
#include "image/layout.hpp"

namespace hexlm {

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
