#include "engine/prompt.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace hexlm {

Prompt::Prompt(const Tokens& text, const Pictures& pictures, const Tokenizer& tokenizer) {
  const Token place = pictures.empty() ? -1 : pictures.front()->settings().token;
  if (const auto places = std::ranges::count(text, place); places != std::ssize(pictures)) {
    throw Error("the prompt has {} of the image token {} (\"{}\"), but {} images go with it", places, place,
                tokenizer.bytes_of(place), pictures.size())
        .with_hint("the chat template and the tokenizer must be those of the vision model.");
  }
  auto picture = pictures.begin();
  for (const Token token : text) {
    if (token != place) {
      tokens.push_back(token);
      continue;
    }
    const std::vector<std::string> marks = texts_around_tiles((*picture)->layout(), (*picture)->settings());
    for (int index = 0; index < std::ssize(marks); ++index) {
      std::ranges::copy(tokenizer.encode(marks[index], {.add_special = false}), std::back_inserter(tokens));
      if (index + 1 == std::ssize(marks)) break;
      tiles.push_back({*picture, index, static_cast<int>(tokens.size())});
      tokens.insert(tokens.end(), tiles.back().rows(), place);
    }
    ++picture;
  }
}

std::vector<uint64_t> Prompt::sources() const {
  std::vector<uint64_t> all(tokens.size());
  for (const Tile& tile : tiles) std::fill_n(&all[tile.first], tile.rows(), tile.picture->id() | 1);
  return all;
}

std::vector<Position> Prompt::positions(const Graph& graph) const {
  std::vector<Position> all;
  int next = 0;
  const auto count_up_to = [&](size_t end) {
    for (; all.size() < end; ++next) all.push_back({next, next, next});
  };
  if (std::ranges::any_of(graph.ropes, [](const RopeSpec& rope) { return !rope.axes.empty(); })) {
    for (const Tile& tile : tiles) {
      count_up_to(tile.first);
      const auto [width, height] = tile.picture->layout().tile_tokens;
      for (int row = 0; row < tile.rows(); ++row) all.push_back({next, next + row / width, next + row % width});
      next += std::max(width, height);
    }
  }
  count_up_to(tokens.size());
  return all;
}

NamedRows Prompt::inputs(const Graph& graph, int first, Reporter& reporter) const {
  NamedRows given;
  std::vector<Matrix*> parts;  // in the order of the tower's outputs
  int width = 0;
  for (const Input& input : graph.inputs) {
    if (input.width == 0 || input.name == kAdapterMask) continue;
    parts.push_back(&(given[input.name] = {static_cast<int>(tokens.size()) - first, input.width}));
    width += input.width;
  }
  Matrix& embeddings = given.at(kEmbeddings);
  for (int row = 0; row < embeddings.rows; ++row) {
    graph.check_token(tokens[first + row]);
    graph.weights[graph.embedding_table()].read_row(tokens[first + row], embeddings.row(row));
  }
  for (const Tile& tile : tiles) {
    for (int row = std::max(0, first - tile.first); row < tile.rows(); ++row) {
      std::span values = tile.picture->embeddings(reporter).row(tile.index * tile.rows() + row);
      if (std::ssize(values) != width)
        throw Error("the vision tower gives {} channels, but the text model takes {}", values.size(), width);
      for (Matrix* part : parts) {
        std::ranges::copy(values.first(part->columns), part->row(tile.first + row - first).begin());
        values = values.subspan(part->columns);
      }
    }
  }
  return given;
}

Window Prompt::window(const Graph& graph, Reporter& reporter) const {
  return {.tokens = tokens, .positions = positions(graph), .inputs = inputs(graph, 0, reporter)};
}

Prompt question_about(const std::shared_ptr<Picture>& picture, const std::string& question, const TextCodec& codec) {
  if (codec.has_template())
    return {codec.encode_chat(std::vector{message_with_images(question, 1)}), {picture}, codec.tokenizer()};
  Tokens text = codec.tokenizer().encode(question);
  text.insert(text.begin() + 1, picture->settings().token);
  return {text, {picture}, codec.tokenizer()};
}

}  // namespace hexlm
