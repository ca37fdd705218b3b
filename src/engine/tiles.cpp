#include "base/steps.hpp"
#include "engine/vision.hpp"

#include <cmath>
#include <set>

namespace hexlm {

Window window_of_patches(Patches patches) {
  Window window{Tokens(patches.values.rows), std::move(patches.positions)};
  window.inputs[kPatches] = std::move(patches.values);
  return window;
}

Matrix embed_tiles(const Model& tower, const Script& script, Reporter& reporter) {
  const Graph& graph = tower.graph();
  Matrix outputs(0, graph.all_outputs_width());
  Steps steps(reporter, std::vector<double>(script.size(), 1));
  for (const Feed& feed : script) {
    const std::unique_ptr<Sequence> sequence = tower.start(static_cast<int>(feed.tokens.size()));
    sequence->forward({feed.tokens, feed.output_rows, &feed.inputs, feed.positions}, steps);
    for (int row = 0; row < feed.output_rows; ++row, ++outputs.rows) {
      for (const Output& output : graph.outputs)
        std::ranges::copy(plane_in(sequence->output(output.name), row, feed.output_rows),
                          std::back_inserter(outputs.values));
    }
    steps.next();
  }
  return outputs;
}

Window stretched_window(const Image& picture, const ImageSettings& settings, Extent2D tokens) {
  const int side = settings.token_side();
  const Extent2D size =
      settings.tile != 0 ? Extent2D{settings.tile, settings.tile} : Extent2D{tokens.width * side, tokens.height * side};
  return window_of_patches(cut_into_patches(resize(picture, size, settings.filter), settings));
}

Script tile_script(const Graph& tower, const ImageSettings& settings, const Program& program, const Image& picture) {
  std::set<int> capacities;
  for (const Schedule& schedule : program.schedules) capacities.insert(schedule.rows / tower.merged_rows());
  Script script;
  int smaller = 0;
  for (const int capacity : capacities) {
    const int height = std::max(1, static_cast<int>(std::sqrt(capacity)) - 1);
    const Extent2D padded = {(capacity - 1) / height, height};
    const Extent2D tokens = padded.area() > smaller ? padded : Extent2D{capacity, 1};
    script.push_back(feed_of_tile(tower, stretched_window(picture, settings, tokens)));
    smaller = capacity;
  }
  return script;
}

}  // namespace hexlm
