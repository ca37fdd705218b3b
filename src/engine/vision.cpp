#include "engine/vision.hpp"

#include <algorithm>
#include <cmath>

#include "base/files.hpp"

namespace hexlm {

const Model& Vision::tower(Reporter& reporter) const {
  const std::lock_guard lock(loading_);
  if (tower_ == nullptr) tower_ = load_(reporter);
  if (tower_->graph().merged_rows() != settings_.merge * settings_.merge)
    throw Error("the image settings are not those of this vision tower");
  return *tower_;
}

std::shared_ptr<Picture> Vision::prepare(Image image, int most_tokens, Reporter& reporter) const {
  constexpr int kSlowTokens = 1024;
  ImageLayout layout = lay_out_image(image.size, settings_, most_tokens);
  const int room = may_be_static_ ? tower(reporter).max_context() / (settings_.merge * settings_.merge) : INT32_MAX;
  if (layout.tile_tokens.area() > room) {
    layout = lay_out_image(image.size, settings_, room);
    reporter.note(
        fmt::format("the image is scaled to {} x {} pixels, since the NPU's graphs hold {} tokens; `compile "
                    "--patches` makes larger ones",
                    layout.steps.back().width, layout.steps.back().height, room));
  } else if (layout.tile_tokens.area() > kSlowTokens) {
    reporter.note(
        fmt::format("this image takes {} tokens, and the time to encode it grows with their square; "
                    "--max-image-tokens {} is far quicker",
                    layout.tokens(), kSlowTokens / 4));
  }
  return std::make_shared<Picture>(*this, layout, cut_into_tiles(std::move(image), layout, settings_));
}

Matrix Vision::encode(const Image& tile, Reporter& reporter) const {
  const Model& model = tower(reporter);
  const Patches patches = cut_into_patches(tile, settings_);
  const Matrix outputs = embed_tiles(model, {feed_of_tile(model.graph(), window_of_patches(patches))}, reporter);
  if (!std::ranges::all_of(outputs.values, [](float value) { return std::isfinite(value); }))
    throw Error("the image's embeddings are not finite").with_hint("the vision tower's weights are damaged.");
  Matrix in_order(outputs.rows, outputs.columns);
  for (int row = 0; row < outputs.rows; ++row)
    std::ranges::copy(outputs.row(row), in_order.row(patches.tokens[row]).begin());
  return in_order;
}

std::shared_ptr<const Matrix> Vision::recall(uint64_t id) const {
  const std::lock_guard lock(remembering_);
  const auto found = std::ranges::find_if(remembered_, [&](const auto& entry) { return entry.first == id; });
  if (found == remembered_.end()) return nullptr;
  remembered_.splice(remembered_.begin(), remembered_, found);
  return found->second;
}

void Vision::remember(uint64_t id, std::shared_ptr<const Matrix> embeddings) const {
  const std::lock_guard lock(remembering_);
  remembered_.remove_if([&](const auto& entry) { return entry.first == id; });
  remembered_.emplace_front(id, std::move(embeddings));
  size_t bytes = 0;
  const auto is_too_much = [&](const auto& entry) {
    return (bytes += entry.second->values.size() * sizeof(float)) > kRememberedBytes;
  };
  remembered_.erase(std::ranges::find_if(remembered_, is_too_much), remembered_.end());
}

Picture::Picture(const Vision& vision, ImageLayout layout, std::vector<Image> tiles)
    : vision_(vision), layout_(std::move(layout)), tiles_(std::move(tiles)) {
  std::string summary = std::to_string(layout_.tile_tokens.width);
  for (const Image& tile : tiles_) summary += hash_bytes(std::as_bytes(std::span(tile.pixels)));
  id_ = std::stoull(hash_text(summary).substr(0, 2 * sizeof(id_)), nullptr, 16);
}

const Matrix& Picture::embeddings(Reporter& reporter) {
  if (embeddings_ == nullptr) embeddings_ = vision_.recall(id_);
  if (embeddings_ == nullptr) {
    Matrix all(0, vision_.tower(reporter).graph().all_outputs_width());
    Progress progress(reporter, "encoding the image", std::ssize(tiles_));
    for (const Image& tile : tiles_) {
      all.append(vision_.encode(tile, reporter).values);
      progress.advance();
    }
    embeddings_ = std::make_shared<const Matrix>(std::move(all));
    vision_.remember(id_, embeddings_);
    has_run_tower_ = true;
  }
  tiles_.clear();
  return *embeddings_;
}

}  // namespace hexlm
