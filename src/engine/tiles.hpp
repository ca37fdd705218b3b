#pragma once

#include "graph/graph.hpp"
#include "image/patches.hpp"
#include "npu/program.hpp"
#include "package/proof/recording.hpp"

// A tile on its way into a tower.
namespace hexlm {

Window window_of_patches(Patches patches);
inline Feed feed_of_tile(const Graph& tower, const Window& tile) {
  return feed_of(tile, tile.rows() / tower.merged_rows());
}

/// The tower's outputs for the feeds, one after another.
Matrix run_tower(const Model& tower, const Script& script, Reporter& reporter);

/// The picture, stretched over one tile of so many tokens, or of the size that all tiles must have.
Window stretched_window(const Image& picture, const ImageSettings& settings, Extent2D tokens);

/// A tile of the picture for each of the program's graphs, smallest first. Where it can, it leaves some rows of
/// padding.
Script tile_script(const Graph& tower, const ImageSettings& settings, const Program& program, const Image& picture);

}  // namespace hexlm
