#include "engine/tiles.hpp"

#include <cmath>
#include <set>

#include "cpu/evaluate.hpp"
#include "image/patches.hpp"

namespace hexlm {

Window window_of_tile(const Image& tile, const ImageSettings& settings) {
  Patches patches = cut_into_patches(tile, settings);
  return Window::of_patches(std::move(patches.values), std::move(patches.positions));
}

Feed feed_of_tile(const Graph& tower, const Window& window, ThreadPool& pool) {
  return {.tokens = window.tokens,
          .logit_rows = window.rows() / tower.merged_rows(),
          .past = 0,
          .embeddings = evaluate(tower, tower.nodes.front(), {}, window, pool).values,
          .positions = window.positions};
}

Matrix run_tower(const Model& tower, const Script& script, Reporter& reporter) {
  Matrix outputs(0, tower.graph().vocabulary());
  play(tower, script, reporter, [&](int /*row*/, std::span<const float> values) { outputs.append(values); });
  return outputs;
}

Window stretched_window(const Image& picture, const ImageSettings& settings, Extent2D tokens) {
  const int side = settings.token_side();
  const Extent2D size =
      settings.tile != 0 ? Extent2D{settings.tile, settings.tile} : Extent2D{tokens.width * side, tokens.height * side};
  return window_of_tile(resize(picture, size, settings.filter), settings);
}

Script tile_script(const Graph& tower, const ImageSettings& settings, const Program& program, const Image& picture) {
  std::set<int> capacities;
  for (const Schedule& schedule : program.schedules) capacities.insert(schedule.rows / tower.merged_rows());
  ThreadPool pool(1);
  Script script;
  int smaller = 0;
  for (const int capacity : capacities) {
    const int height = std::max(1, static_cast<int>(std::sqrt(capacity)) - 1);
    const Extent2D padded = {(capacity - 1) / height, height};
    const Extent2D tokens = padded.area() > smaller ? padded : Extent2D{capacity, 1};
    script.push_back(feed_of_tile(tower, stretched_window(picture, settings, tokens), pool));
    smaller = capacity;
  }
  return script;
}

}  // namespace hexlm
