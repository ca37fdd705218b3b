#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "backend/backend.hpp"
#include "graph/graph.hpp"
#include "image/layout.hpp"
#include "npu/program.hpp"
#include "package/proof/recording.hpp"

namespace hexlm {

class Picture;

/// A model's tower, which is loaded when the first image comes. Threads may share it.
class Vision {
 public:
  using Loader = std::function<std::unique_ptr<Model>(Reporter&)>;

  /// Unless the tower `may_be_static`, as the NPU's is, an image is laid out without loading it.
  Vision(ImageSettings settings, Loader load, bool may_be_static = false)
      : settings_(std::move(settings)), load_(std::move(load)), may_be_static_(may_be_static) {}

  const ImageSettings& settings() const { return settings_; }

  /// Cuts the image into tiles. It is made smaller if it would take more than `most_tokens`, where that is above 0; and
  /// also, with a note, if the NPU's graphs are too small for it. The result must not outlive this object.
  std::shared_ptr<Picture> prepare(Image image, int most_tokens, Reporter& reporter) const;

  /// A row for each of the tile's tokens, in reading order.
  Matrix encode(const Image& tile, Reporter& reporter) const;

  const Model& tower(Reporter& reporter) const;

  /// The embeddings of the latest pictures are kept, by their ids, for every chat. Null if these are not among them.
  std::shared_ptr<const Matrix> recall(uint64_t id) const;
  void remember(uint64_t id, std::shared_ptr<const Matrix> embeddings) const;
  static constexpr size_t kRememberedBytes = 64 << 20;

 private:
  ImageSettings settings_;
  Loader load_;
  bool may_be_static_;
  mutable std::mutex loading_;
  mutable std::unique_ptr<Model> tower_;
  mutable std::mutex remembering_;
  mutable std::list<std::pair<uint64_t, std::shared_ptr<const Matrix>>> remembered_;  // the last used first
};

/// An image as a prompt holds it. It is encoded at most once, and not at all if the KV cache has its rows already, or
/// the same picture was encoded lately.
class Picture {
 public:
  Picture(const Vision& vision, ImageLayout layout, std::vector<Image> tiles);
  /// One that was encoded earlier.
  Picture(const Vision& vision, ImageLayout layout, uint64_t id, Matrix embeddings)
      : vision_(vision),
        layout_(std::move(layout)),
        id_(id),
        embeddings_(std::make_shared<const Matrix>(std::move(embeddings))) {}

  const ImageSettings& settings() const { return vision_.settings(); }
  const ImageLayout& layout() const { return layout_; }
  /// The same for the same tiles.
  uint64_t id() const { return id_; }

  bool has_run_tower() const { return has_run_tower_; }
  /// A row for each token, tile by tile.
  const Matrix& embeddings(Reporter& reporter);

 private:
  const Vision& vision_;
  ImageLayout layout_;
  std::vector<Image> tiles_;
  uint64_t id_ = 0;
  std::shared_ptr<const Matrix> embeddings_;
  bool has_run_tower_ = false;
};

using Pictures = std::vector<std::shared_ptr<Picture>>;

// A tile on its way into a tower.

Window window_of_patches(Patches patches);
inline Feed feed_of_tile(const Graph& tower, const Window& tile) {
  return feed_of(tile, tile.rows() / tower.merged_rows());
}

/// The rows of the feeds, one after another, each with all the tower's outputs side by side.
Matrix embed_tiles(const Model& tower, const Script& script, Reporter& reporter);

/// The picture, stretched over one tile of so many tokens, or of the size that all tiles must have.
Window stretched_window(const Image& picture, const ImageSettings& settings, Extent2D tokens);

/// A tile of the picture for each of the program's graphs, smallest first. Where it can, it leaves some rows of
/// padding.
Script tile_script(const Graph& tower, const ImageSettings& settings, const Program& program, const Image& picture);

}  // namespace hexlm
